"""No target image, and no feature of one, outlives its step: not in the object, a file or a cache."""

import gc
import types
import weakref

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.nn.functional import normalize

import dhd
from dhd.methods import METHODS

pytestmark = pytest.mark.slow

STREAMING = sorted(name for name, recipe in METHODS.items() if "stream" in recipe.verbs)
OPAQUE = (type, types.ModuleType, types.FunctionType)


def reachable(root):
    """Every object that `root` holds on to, gradients included. Code and its globals are left out."""
    found, pending = {}, [root]
    while pending:
        if id(thing := pending.pop()) not in found and not isinstance(thing, OPAQUE):
            found[id(thing)] = thing
            pending += gc.get_referents(thing)
            pending += [thing.grad] if isinstance(thing, torch.nn.Parameter) else []
    return list(found.values())


def arrays_in(root):
    arrays = (thing for thing in reachable(root) if isinstance(thing, torch.Tensor | np.ndarray))
    return [torch.as_tensor(array).detach().flatten().float() for array in arrays if array.dtype != object]


def leaks(arrays, secrets):
    """The names of the `secrets` [n, d] of which any array has a row, at whatever scale and offset."""

    def unit(rows):
        return normalize(rows - rows.mean(1, keepdim=True))

    return {
        name
        for name, rows in secrets.items()
        for array in arrays
        if len(array) and len(array) % rows.shape[1] == 0
        if (unit(array.view(-1, rows.shape[1])) @ unit(rows).T).abs().max() > 0.9995
    }


@torch.no_grad()
def secrets_of(models, images):
    pixels = torch.stack([models[0].preprocessing.fit(image) for image in images]).float()
    secrets = {"image": torch.from_numpy(images), "fitted": pixels, "channels first": pixels.permute(0, 3, 1, 2)}
    for number, model in enumerate(models):
        secrets[f"embedding {number}"] = embeddings = model.encoder(pixels.permute(0, 3, 1, 2))
        secrets[f"features {number}"] = model.network.neck(embeddings)
    return {name: rows.flatten(1).float() for name, rows in secrets.items()}


@pytest.mark.parametrize("frozen", [False, True], ids=["small", "frozen"])
@pytest.mark.parametrize("method", STREAMING)
def test_nothing_of_a_batch_stays(method, frozen, model, frozen_model, tmp_path, monkeypatch):
    first = frozen_model if frozen else model
    monkeypatch.setenv("DHD_CACHE", str(tmp_path / "cache"))
    # Blocks of colour, which resemble nothing in the source. No other count in a model is 23 or 11.
    images = np.random.default_rng(0).integers(0, 256, (34, 3, 3, 3), np.uint8).repeat(7, 1).repeat(7, 2)
    stream, batch = dhd.Stream(first, method=method, device="cpu"), images[:23].copy()
    alive = weakref.ref(batch)
    stream.step(batch)
    stream.step(images[23:], [0] * 11)
    del batch
    stream.evaluate((images, [0] * 34))
    result = stream.result(ensemble=True)
    result.save(tmp_path / "n.dhd")
    stream.save(tmp_path / "state")

    secrets, held = secrets_of([first, result], images), arrays_in(stream)
    in_state = arrays_in(torch.load(tmp_path / "state"))
    assert alive() is None
    assert bool(leaks(held, secrets)) == bool(leaks(in_state, secrets)) == stream.keeps_images == (method == "conda")
    assert not leaks(arrays_in(safetensors.torch.load_file(tmp_path / "n.dhd")), secrets)
    assert not (tmp_path / "cache").exists()
    if method != "conda":
        # Nor anything else with a row an image, such as its logits or its vote.
        shapes = (thing.shape for thing in reachable(stream) if isinstance(thing, torch.Tensor | np.ndarray))
        assert not [shape for shape in shapes if shape and shape[0] in (23, 11, 34)]


@pytest.mark.parametrize("momentum", [False, True])
@pytest.mark.parametrize("method", ["crodobo", "crodobo-continual"])
def test_a_single_image_stays_in_the_optimiser_only_with_momentum(method, momentum, model, handwritten):
    """Without augmentation, the gradient of a unit that it alone activates is a multiple of its features."""
    plain, image = model.copy_to(torch.device("cpu")), handwritten[0][:1, :, :, None].repeat(3, 3)
    plain.augment = ()
    stream = dhd.Stream(plain, method=method, settings={"momentum": momentum}, device="cpu")
    stream.step(image)
    secrets = secrets_of([plain], image)
    squares = {f"{name}, squared": rows.square() for name, rows in secrets.items()}
    found = leaks(arrays_in(stream), secrets | squares)
    assert {"squared" in name for name in found} == ({False, True} if momentum else set())


def test_the_object_does_not_grow(frozen_model, handwritten):
    """`python -m benchmarks.stream_memory` watches the whole process over 5,000 batches."""
    stream = dhd.Stream(frozen_model, settings={"repeats": 1}, device="cpu")

    def size_after(batches):
        for index in range(batches):
            stream.step(handwritten[0][index][None], [handwritten[1][index]])
        return len(reachable(stream)), sum(map(len, arrays_in(stream)))

    (objects, numbers), (later_objects, later_numbers) = size_after(10), size_after(40)
    assert later_objects - objects < 10
    assert later_numbers - numbers < len(frozen_model.classes)
