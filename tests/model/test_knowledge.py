from dataclasses import replace

import pytest

import dhd


def test_a_models_attributes_are_the_parts_of_its_source(model):
    emptied = replace(model, memory=model.memory[:0])
    assert (len(emptied.source.memory), len(model.source.memory)) == (0, 40)
    assert emptied.profile is emptied.source.profile is model.profile


def test_a_part_that_is_unknown_is_named(model):
    bare = dhd.Model(model.classes, model.network)
    assert bare.source.statistics is None
    with pytest.raises(dhd.DhdError, match="the source's statistics, which the model lacks"):
        bare.statistics.sample(1)
    with pytest.raises(dhd.DhdError, match="dann replays source images"):
        dhd.adapt(bare, [], method="dann")
