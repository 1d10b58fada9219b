import copy
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from dhd.data import open_images
from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.cache import EmbeddingCache
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.tuning import Tuning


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
    first = Embedder(encoder).embed(open_images(save_folders(tmp_path / "a", images[:6], ["x"] * 6)))
    moved = open_images(save_folders(tmp_path / "b", images, ["y"] * 9))
    second = Embedder(encoder).embed(moved)
    assert encoder.seen == [6, 3]
    assert torch.equal(first, second[:6])
    torch.testing.assert_close(second, Embedder(encoder, cached=False).embed(moved))


def test_other_weights_or_preprocessing_miss_the_cache(encoder, printed):
    images = open_images(printed[0][:5])
    Embedder(encoder).embed(images)
    next(encoder.parameters()).data[..., 0] += 1
    Embedder(encoder).embed(images)
    encoder.preprocessing = replace(encoder.preprocessing, interpolation="bilinear")
    Embedder(encoder).embed(images)
    assert encoder.seen == [5, 5, 5]


def test_a_run_goes_on_with_what_another_stored_first(encoder, printed):
    images, other = open_images(printed[0][:1]), EmbeddingCache(f"{encoder.digest()} cpu")
    theirs = Embedder(encoder, cached=False).embed(images) + 1e-3
    encoder.backbone.register_forward_hook(lambda *_: other.put({images.digest(0): theirs[0].numpy()}) and None)
    assert torch.equal(Embedder(encoder, precision="fp32").embed(images), theirs)


def test_a_damaged_cache_costs_only_time(encoder, printed, tmp_path):
    images = open_images(printed[0][:5])
    expected = Embedder(encoder).embed(images)
    next((tmp_path / "cache").iterdir()).write_bytes(b"rubbish" * 1000)
    with pytest.warns(UserWarning, match="without the feature cache"):
        assert torch.equal(Embedder(encoder).embed(images), expected)


def test_nothing_is_kept_of_a_backbone_that_moves(encoder, frozen_model, printed, tmp_path):
    embedder, images = Embedder(encoder, Tuning.FINE_TUNED), open_images(printed[0][:5])
    prepared = embedder.prepare(images)
    before = prepared.embeddings(), embedder.embed(frozen_model.source.memory)
    encoder.backbone.model.layernorm.bias.data += 1
    torch.testing.assert_close(prepared.embeddings()[:, :48], before[0][:, :48] + 1)
    torch.testing.assert_close(embedder.embed(frozen_model.source.memory)[:, :48], before[1][:, :48] + 1)
    assert not (tmp_path / "cache").exists()


def test_a_frozen_backbone_sees_each_image_once(encoder, printed):
    prepared = Embedder(encoder, cached=False).prepare(open_images(printed[0][:5]))
    assert torch.equal(prepared.first(2).embeddings(), prepared.samples[:2])
    assert torch.equal(torch.cat(list(prepared.as_trained_on())), prepared.embeddings())
    assert encoder.seen == [5]


@pytest.mark.parametrize("preprocessing", [Preprocessing((8, 8), None, "bicubic"), Preprocessing(8, (8, 8), "bicubic")])
def test_an_image_that_a_gpu_cannot_shrink_is_resized_on_the_cpu(encoder, monkeypatch, preprocessing):
    class OnGpu(torch.Tensor):
        pass

    interpolate, used_gpu = functional.interpolate, []

    def as_with_cuda(pixels, size, **options):
        """Its kernel keeps 32 columns' weights and 33 rows' in 48 KB."""
        rows, columns = (2 * math.ceil(2 * old / new) + 1 for old, new in zip(pixels.shape[2:], size, strict=True))
        used_gpu.append(isinstance(pixels, OnGpu))
        assert not used_gpu[-1] or 4 * (32 * columns + 33 * rows) <= 48 * 1024
        return interpolate(pixels, size, **options)

    images = [np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8) for shape in [(60, 80), (400, 500)]]
    expected = torch.stack([*map(preprocessing.fit, images)])
    encoder.preprocessing = preprocessing
    monkeypatch.setattr(Encoder, "device", torch.device("cuda"))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, *_, **__: tensor.as_subclass(OnGpu))
    monkeypatch.setattr(functional, "interpolate", as_with_cuda)
    assert torch.equal(Embedder(encoder, Tuning.FINE_TUNED).once(open_images(images))[0], expected)
    assert (used_gpu[0], used_gpu[-1]) == (True, False)
