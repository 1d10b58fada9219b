"""Write a file of each kind in today's format: python -m tests.model.formats.write. Only a new version needs it."""

import json
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from torch import nn

import dhd
from dhd.data.demo_digits import printed_digits
from dhd.model.file.container import FORMAT_VERSION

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
    """A window, remembered target images, several familiar domains, and peers with a backbone each."""
    model = dhd.train(source, size=4, epochs=30, memory=5, augment="affine", window="0,4095")
    model = dhd.adapt(model, target, steps=5, select=False, remember=1)
    return streamed(model.accept(255 - target), target).accept(source[0])


def timm(source, target):
    """No memory, a class that came from labels, and a target head."""
    import timm

    create = timm.create_model
    with mock.patch.object(timm, "create_model", lambda name, pretrained, **options: create(name, **options)):
        model = dhd.train(source, backbone="test_efficientnet", size=16, epochs=10, memory=0)
    model = dhd.adapt(model, target, learn_from=(target[:3], ["0", "1", "new"]), new_classes=True, select=False)
    return dhd.adapt(model, target, steps=5, select=False)


def transformers(source, target):
    """The memory's embeddings, peers that share the backbone, and a rule for review."""
    from transformers import BitImageProcessor, Dinov2Config, Dinov2Model

    with tempfile.TemporaryDirectory() as parent:
        folder = Path(parent, "tiny-dino")
        config = Dinov2Config(hidden_size=12, num_hidden_layers=1, num_attention_heads=2, image_size=12, patch_size=6)
        Dinov2Model(config).save_pretrained(folder)
        BitImageProcessor(crop_size={"height": 12, "width": 12}).save_pretrained(folder)
        model = streamed(dhd.train(source, backbone=str(folder), epochs=10, memory=5), target)
    return dhd.calibrate(model, three_classes(*printed_digits(1000, seed=2)), error=0.2, recall={"0": 0.9})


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
    images = [*source[0][:3], *target[:2], 255 - target[2]]
    for build in small, timm, transformers, attached:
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
