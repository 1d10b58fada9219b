"""`--precision`: which arithmetic runs, how photos are decoded, and what the cache may hand back."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import dhd
from dhd.data import open_images
from dhd.data.batches.preprocessing import Preprocessing
from dhd.model import arithmetic
from dhd.model.backbones import Architecture
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder

IMAGES = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
HAS_INTEGERS = torch.backends.cpu.get_cpu_capability() in arithmetic.instruction_sets()


class Tokens(nn.Module):
    """With a `cancelled` part, the embedding is a small difference of large numbers."""

    def __init__(self, cancelled=0.0):
        super().__init__()
        self.layer, self.cancelled, self.seen = nn.Linear(128, 64), cancelled, 0

    def forward(self, pixels):
        self.seen += len(pixels)
        tokens = pixels.reshape(len(pixels), 6, 128)
        exact = (tokens[:, :, None] * self.layer.weight).sum(3) + self.layer.bias
        return (self.layer(tokens) - self.cancelled * exact).flatten(1)


def encoder_of(backbone):
    return Encoder(backbone, Architecture("timm", "tokens", "1", {}), Preprocessing((16, 16)))


def embed(encoder, precision, count=20):
    return Embedder(encoder, precision=precision).embed(open_images(IMAGES[:count]))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DHD_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def with_bf16(monkeypatch):
    monkeypatch.setattr("dhd.model.embedder.faster_arithmetics", lambda _: ["bf16"])


@pytest.mark.parametrize(
    ("vectors", "extras", "built", "expected"),
    [
        ("AVX512", ["bf16", "amx"], ["AVX2", "AVX512"], ["bf16", "integers"]),
        ("AVX512", ["bf16"], ["AVX2", "AVX512"], ["integers", "bf16"]),
        ("AVX512", [], ["AVX2", "AVX512"], ["integers"]),
        ("AVX512", [], ["AVX2"], []),
        ("AVX2", [], ["AVX2"], ["integers"]),
        ("DEFAULT", [], [], []),
    ],
)
def test_each_cpu_is_offered_what_it_has(monkeypatch, vectors, extras, built, expected):
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: "amx" in extras)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: "bf16" in extras)
    monkeypatch.setattr(arithmetic, "instruction_sets", lambda: built)
    monkeypatch.setattr(arithmetic, "suitable_weights", lambda _: [torch.ones(1)])
    assert arithmetic.faster_arithmetics(encoder_of(Tokens())) == expected


@pytest.mark.parametrize("name", ["bf16", "fp16", *["integers"] * HAS_INTEGERS])
def test_an_arithmetic_is_taken_only_if_it_agrees_with_float32(name):
    sturdy, touchy = (encoder_of(Tokens(cancelled)) for cancelled in (0, 0.9999))
    assert arithmetic.first_faithful(touchy, [name]) == ("fp32", touchy)
    chosen, embedding = arithmetic.first_faithful(sturdy, [name])
    pixels = torch.from_numpy(IMAGES).permute(0, 3, 1, 2).float()
    with torch.no_grad():
        assert chosen == name
        assert 0 < (embedding(pixels) - sturdy(pixels)).norm() < 0.02 * sturdy(pixels).norm()


@torch.no_grad()
def test_a_batch_that_overflows_is_computed_again_in_float32():
    encoder, glaring = encoder_of(Tokens()), torch.full((1, 3, 16, 16), 1e9)
    assert torch.equal(arithmetic.first_faithful(encoder, ["fp16"])[1](glaring), encoder(glaring))


@pytest.mark.usefixtures("with_bf16")
def test_fp32_never_gets_what_auto_stored_and_auto_repeats_itself():
    encoder = encoder_of(Tokens())
    fast, exact = embed(encoder, "auto"), embed(encoder, "fp32")
    torch.testing.assert_close(exact, encoder(torch.from_numpy(IMAGES).permute(0, 3, 1, 2).float()))
    assert (fast - exact).abs().max() > 1e-4
    assert torch.equal(embed(encoder, "auto"), fast)


@pytest.mark.usefixtures("with_bf16")
def test_auto_takes_exact_features_that_are_there_and_bf16_does_not():
    encoder = encoder_of(Tokens())
    exact = embed(encoder, "fp32")
    assert torch.equal(embed(encoder, "auto"), exact)
    assert encoder.backbone.seen == 20
    assert (embed(encoder, "bf16") - exact).abs().max() > 1e-4


@pytest.mark.usefixtures("with_bf16")
def test_a_few_images_are_not_worth_a_trial():
    encoder = encoder_of(Tokens())
    assert torch.equal(embed(encoder, "auto", 3), embed(encoder, "fp32", 3))
    assert encoder.backbone.seen == 6


def test_a_first_pass_decodes_each_image_once_whatever_its_copies_and_batches(monkeypatch):
    monkeypatch.setattr("dhd.model.embedder._LOOKED_UP_AT_ONCE", 9)
    monkeypatch.setattr(Embedder, "batch_size", 4)
    order = np.random.default_rng(0).integers(0, 20, 45)
    encoder, images, reads = encoder_of(Tokens()), open_images(IMAGES[order]), []
    embed(encoder, "fp32", 5)
    digests, read = set(map(images.digest, range(45))), images.read
    monkeypatch.setattr(images, "read", lambda index, side=None: reads.append(index) or read(index, side))
    prepared = Embedder(encoder, precision="fp32").prepare(images)
    assert len(prepared.pixel_statistics) == 45
    assert len(reads) == len(digests)
    torch.testing.assert_close(prepared.kept, encoder(torch.from_numpy(IMAGES[order]).permute(0, 3, 1, 2).float()))


@pytest.mark.slow
def test_photos_are_reduced_unless_the_precision_or_the_file_asks_for_exact_answers(frozen_model, tmp_path):
    from dhd.model.graphs import TaskGraph

    Image.fromarray(IMAGES[0]).resize((1200, 900), Image.Resampling.NEAREST).save(photo := tmp_path / "photo.jpg")
    with torch.no_grad():
        served = TaskGraph(copy.deepcopy(frozen_model)).eval()(torch.tensor(np.array(Image.open(photo)))[None])[0]
    replace(frozen_model, predicts_exactly=True).save(tmp_path / "old.dhd")
    frozen_model.save(tmp_path / "new.dhd")
    old, new = (dhd.load(tmp_path / name) for name in ("old.dhd", "new.dhd"))
    fast, exact = new.predict(photo).probabilities, new.predict(photo, precision="fp32").probabilities
    assert 0 < np.abs(fast - exact).max() < 0.02
    np.testing.assert_allclose(exact, served, atol=1e-5)
    np.testing.assert_array_equal(old.predict(photo).probabilities, exact)


def test_an_unknown_precision_is_refused(frozen_model):
    with pytest.raises(dhd.DhdError, match="auto, fp32 or bf16, not 'int4'"):
        frozen_model.predict(IMAGES, precision="int4")
