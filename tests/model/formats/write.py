"""Write a file of each kind in today's format: python -m tests.model.formats.write. Only a new version needs it.

tests/model/libraries has a file with a timm backbone.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.model.file.container import FORMAT_VERSION
from tests.saved_models import save_classifier

FOLDER = Path(__file__).parent


def own_modules():
    """What the attached file's weights belong to."""
    return nn.Sequential(nn.Conv2d(1, 2, 3, 2), nn.Tanh(), nn.Flatten()), nn.Linear(8, 3)


def three_classes(images, labels):
    return images[labels < 3], labels[labels < 3]


def streamed(model, images):
    stream = dhd.Stream(model)
    stream.step(images)
    return stream.result(ensemble=True)


def small(source, target):
    """A window, remembered target images, several familiar domains, and a rule for review."""
    model = dhd.train(source, size=4, epochs=30, memory=5, augment="affine", window="0,4095")
    # Each further head would add a quarter of a megabyte, and this method has none.
    model = dhd.adapt(model, target, method="replay", steps=5, remember=1).accept(255 - target).accept(source[0])
    return dhd.calibrate(model, three_classes(*printed_digits(1000, seed=2)), error=0.4, recall={"0": 0.5})


def transformers(source, target):
    """The memory's embeddings, shares, a class that came from labels, and peers that share the backbone."""
    with tempfile.TemporaryDirectory() as parent:
        save_classifier("dinov2", folder := Path(parent, "tiny-dino"))
        model = dhd.attach(folder, source=source, classes=[0, 1, 2], size=8, memory=2)
    labels = {"learn_from": (target[2:5], ["0", "1", "new"]), "new_classes": True}
    return streamed(dhd.adapt(model, target, shares="equal", steps=5, select=False, **labels), target)


def attached(source, target):
    """A grey network behind a crop, no held-out images, and scalar heads for the source and the target."""
    model = dhd.attach(*own_modules(), source, size=7, crop=6, mean=0.2, std=0.5, memory=2, source_heads="dann,cdan")
    return dhd.adapt(model, target, method="hrn-cdan", steps=5)


def main():
    """Beside each file go some images, and what the model says of them and of itself."""
    source, target = (
        three_classes(*printed_digits(1000, seed=0)),
        three_classes(*printed_digits(750, seed=1))[0] // 2 + 40,
    )
    images = [*three_classes(*printed_digits(20, seed=4))[0][:3], *target[:2], 255 - target[2]]
    for build in small, transformers, attached:
        torch.manual_seed(0)
        model, path = build(source, target), FOLDER / f"version-{FORMAT_VERSION}-{build.__name__}.dhd"
        # Short mantissas halve what the files add to the repository.
        model.modules.bfloat16().float()
        model.save(path)
        model = dhd.load(path, own_modules)
        predictions = model.predict(images)
        expected = {key: np.round(getattr(predictions, key).tolist(), 6).tolist() for key in ("probabilities", "drift")}
        expected |= {} if predictions.review is None else {"review": predictions.review.tolist()}
        expected |= {"info": model.info(), "images": [image.tolist() for image in images]}
        path.with_suffix(".json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
