import copy
from dataclasses import replace

import pytest
import torch

from dhd.data import open_images
from dhd.data.cache import EmbeddingCache


@pytest.fixture
def encoder(frozen_model, tmp_path, monkeypatch):
    """Counts the images that its backbone sees."""
    monkeypatch.setenv("DHD_CACHE", str(tmp_path / "cache"))
    encoder = copy.deepcopy(frozen_model.encoder)
    encoder.seen = []
    encoder.backbone.register_forward_hook(lambda _, inputs, __: encoder.seen.append(len(inputs[0])))
    return encoder


def test_an_image_is_computed_once_wherever_it_lies(encoder, printed, save_folders, tmp_path):
    images = printed[0][:9]
    first = encoder.embed(open_images(save_folders(tmp_path / "a", images[:6], ["x"] * 6)), cached=True)
    moved = open_images(save_folders(tmp_path / "b", images, ["y"] * 9))
    second = encoder.embed(moved, cached=True)
    assert encoder.seen == [6, 3]
    assert torch.equal(first, second[:6])
    torch.testing.assert_close(second, encoder.embed(moved, cached=False))


def test_other_weights_or_preprocessing_miss_the_cache(encoder, printed):
    images = open_images(printed[0][:5])
    encoder.embed(images, cached=True)
    next(encoder.parameters()).data[..., 0] += 1
    encoder.embed(images, cached=True)
    encoder.preprocessing = replace(encoder.preprocessing, interpolation="bilinear")
    encoder.embed(images, cached=True)
    assert encoder.seen == [5, 5, 5]


def test_a_run_goes_on_with_what_another_stored_first(encoder, printed):
    images, other = open_images(printed[0][:1]), EmbeddingCache(encoder._cache_key())
    theirs = encoder.embed(images, cached=False) + 1e-3
    encoder.backbone.register_forward_hook(lambda *_: other.put({images.digest(0): theirs[0].numpy()}) and None)
    assert torch.equal(encoder.embed(images, cached=True), theirs)


def test_a_damaged_cache_costs_only_time(encoder, printed, tmp_path):
    images = open_images(printed[0][:5])
    expected = encoder.embed(images, cached=True)
    next((tmp_path / "cache").iterdir()).write_bytes(b"rubbish" * 1000)
    with pytest.warns(UserWarning, match="without the feature cache"):
        assert torch.equal(encoder.embed(images, cached=True), expected)
