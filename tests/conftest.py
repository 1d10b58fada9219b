import numpy as np
import pytest
import torch
from filelock import FileLock
from PIL import Image
from torch import nn

import dhd
from dhd.data.demo_digits import handwritten_digits, printed_digits

DIGITS = 4


def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that no worker is left alone with one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DHD_CACHE", str(tmp_path_factory.mktemp("cache")))
        # No test downloads the default backbone, to train on or as a witness.
        patch.setattr("dhd.source.training._ENOUGH_FOR_THE_SMALL_NET", 0)
        patch.setattr("dhd.model.witnesses.USUAL_WITNESS", "none")
        yield


def _few_digits(images, labels):
    return images[labels < DIGITS], labels[labels < DIGITS]


@pytest.fixture(scope="session")
def printed():
    return _few_digits(*printed_digits(800, seed=0))


@pytest.fixture(scope="session")
def handwritten():
    return _few_digits(*(part[:600] for part in handwritten_digits()))


@pytest.fixture(scope="session")
def once(tmp_path_factory, worker_id):
    """Runs a function in whichever worker asks first, and gives each of them its result."""
    folder = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def once(name, build):
        path = folder / f"{name}.pickle"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                torch.save(build(), path)
        return torch.load(path, weights_only=False)

    return once


@pytest.fixture(scope="session")
def model(printed, once):
    options = {"epochs": 20, "size": 16, "augment": "affine,colour", "source_heads": "dann,cdan", "device": "cpu"}
    return once("model", lambda: dhd.train(printed, **options))


@pytest.fixture(scope="session")
def adapted(model, handwritten, once):
    return once("adapted", lambda: dhd.adapt(model, handwritten[0], steps=120, device="cpu"))


@pytest.fixture(scope="session")
def save_folders():
    def save(root, images, labels):
        for index, (image, label) in enumerate(zip(images, labels, strict=True)):
            (root / str(label)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(root / str(label) / f"{index}.png")
        return root

    return save


@pytest.fixture(scope="session")
def same_weights():
    def same(first, second):
        ours, theirs = first.modules.state_dict(), second.modules.state_dict()
        return ours.keys() == theirs.keys() and all(torch.equal(ours[name], theirs[name]) for name in ours)

    return same


@pytest.fixture(scope="session")
def hub_folder(tmp_path_factory):
    """A tiny Hugging Face vision model with random weights, saved as a download would be."""
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    folder = tmp_path_factory.mktemp("hub") / "tiny-dino"
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=48, num_hidden_layers=1, num_attention_heads=2, image_size=24, patch_size=6)
    Dinov2Model(config).save_pretrained(folder)
    BitImageProcessor(crop_size={"height": 24, "width": 24}).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def frozen_model(printed, hub_folder):
    return dhd.train(printed, backbone=str(hub_folder), epochs=10, source_heads="dann,cdan", device="cpu")


@pytest.fixture(scope="session")
def own_modules(printed):
    """A user's classifier, trained by their own loop on 12 x 12 inputs with mean 0.2 and deviation 0.5."""
    torch.manual_seed(0)
    features = nn.Sequential(nn.Conv2d(3, 8, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(200, 32), nn.ReLU())
    classifier = nn.Linear(32, DIGITS)
    pixels = torch.from_numpy(np.repeat(printed[0][:, None], 3, 1)).float()
    inputs = (nn.functional.interpolate(pixels, 12, mode="bilinear", antialias=True) / 255 - 0.2) / 0.5
    optimiser = torch.optim.Adam([*features.parameters(), *classifier.parameters()], 1e-2)
    for _ in range(40):
        optimiser.zero_grad()
        nn.functional.cross_entropy(classifier(features(inputs)), torch.from_numpy(printed[1])).backward()
        optimiser.step()
    return features, classifier
