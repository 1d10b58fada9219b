import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import dhd
from benchmarks import results
from benchmarks.papers import tables
from benchmarks.papers.__main__ import main
from benchmarks.papers.bench import UNADAPTED, Bench, Recipe
from benchmarks.papers.offline import drawn, last_step, sequence
from benchmarks.papers.protocols import Protocol
from benchmarks.papers.studies import STUDIES, Study
from dhd.data import open_labelled
from dhd.methods import method_named
from dhd.training.runtime import Runtime
from dhd.training.session import Request


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "method"), [("frozen_model", "dine"), ("frozen_model", "mdd"), ("model", "hrn-dann")]
)
def test_the_short_way_gives_adapts_weights(request, handwritten, printed, start, method):
    model, target = request.getfixturevalue(start), open_labelled(tuple(part[:60] for part in handwritten)).images
    source = drawn(open_labelled(printed), 5, seed=0) if method == "mdd" else None
    ours = last_step(model, target, Request(method, {"steps": 9}, [source] if source else [], 1), Runtime.choose("cpu"))
    theirs = dhd.adapt(model, target, method=method, steps=9, seed=1, source=source, device="cpu")
    torch.testing.assert_close(ours.network.state_dict(), theirs.network.state_dict(), rtol=0, atol=0)


def test_every_offline_setting_reaches_its_method():
    for study in STUDIES.values():
        for _, run in study.runs(1):
            if run.recipe.method != UNADAPTED and study.measure.__name__ != "online":
                assert (
                    run.settings.items()
                    <= vars(method_named(run.recipe.method).Settings().updated(run.settings)).items()
                )


def test_a_cell_has_the_spread_of_the_seeds_means():
    runs = [{"seed": seed, "target": value} for seed, values in enumerate([(1, 3), (5, 7)]) for value in values]
    assert tables.beside(tables.cell(runs), 9) == "4.0 ± 2.8 *(9.0)*"


def test_a_domain_loses_only_from_the_step_that_learnt_it():
    assert tables.most_lost({"accuracies": [[90, 99, 99], [87, 80, 50], [89, 76, 10]]}) == 4
    assert tables.most_lost({"accuracies": [[90, 99, 99], [85, 80, 50], [89, 76, 10]]}) == 5


@pytest.mark.slow
def test_the_command_stores_what_adapting_twice_gives_and_measures_it_once(printed, handwritten, tmp_path, monkeypatch):
    (tmp_path / "digits").mkdir()
    parts = {"mnist": (printed, 0), "usps": (handwritten, 0), "mnistm": (handwritten, 120)}
    sets = {
        (name, split): tuple(part[start + offset :][:60] for part in data)
        for name, (data, start) in parts.items()
        for split, offset in (("train", 0), ("test", 60))
    }
    for (name, split), (images, labels) in sets.items():
        np.savez(tmp_path / "digits" / f"{name}_{split}.npz", images=images, labels=labels)
    train = {"steps": 20, "augment": "affine", "settings": {"head_epochs": 1}}
    tiny = Protocol("tiny", "small", train=train, settings={"steps": 3})
    study = Study(sequence, tiny, [("mnist", "usps", "mnistm"), ("mnist", "svhn")], {"Replay": Recipe("replay")})
    monkeypatch.setitem(STUDIES, "tiny", study)
    monkeypatch.setattr(results, "FOLDER", tmp_path)

    def stored():
        main(tmp_path, ["tiny"], seeds=1, work=tmp_path / "work", device="cpu")
        return json.loads((tmp_path / "papers-tiny.json").read_text("utf-8"))["runs"]

    (run,) = stored()
    model = dhd.train(sets["mnist", "train"], backbone="small", device="cpu", **train)
    for name in "usps", "mnistm":
        model = dhd.adapt(model, sets[name, "train"][0], method="replay", steps=3, device="cpu")
    expected = [100 * model.evaluate(sets[name, "test"]).accuracy for name in parts]
    assert run["accuracies"][2] == pytest.approx(expected, abs=0.01)
    monkeypatch.delattr(Bench, "source_model")
    assert stored() == [run]
    monkeypatch.setitem(STUDIES, "tiny", replace(study, protocol=replace(tiny, settings={"steps": 4})))
    with pytest.raises(AttributeError, match="source_model"):
        stored()
