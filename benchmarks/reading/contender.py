"""Runs each turn that standard input names on the folder DATA/all, and prints its seconds: python contender.py DATA

It runs with the present `dhd`, and with one from before there was an `Embedder`.
"""

import json
import os
import sys
import tempfile
import time
from importlib.util import find_spec

import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

import dhd
from dhd.data import open_images
from dhd.data.batches.samples import content_order


def script(model: dhd.Model, data: str) -> None:
    """What people write: an ImageFolder, a DataLoader with a worker a core, and the bare backbone."""
    settings = model.preprocessing
    resize = transforms.Resize(settings.shape, transforms.InterpolationMode.BICUBIC)
    steps = transforms.Compose([resize, transforms.ToTensor(), transforms.Normalize(settings.mean, settings.std)])
    with torch.inference_mode():
        for pixels, _ in DataLoader(datasets.ImageFolder(data, steps), 8, num_workers=os.cpu_count()):
            model.encoder.backbone.model(pixel_values=pixels)


def first_pass(model: dhd.Model, data: str) -> None:
    """What `adapt` does before its first step."""
    images = open_images(data)
    images = images.subset(content_order(images))
    if not find_spec("dhd.model.embedder"):
        model.encoder.embed_together(images, cached=True)
        return
    from dhd.model.embedder import Embedder

    assert len(Embedder(model.encoder).prepare(images).pixel_statistics) == len(images)


TURNS = {
    "script": script,
    "pass": first_pass,
    "predict": lambda model, data: model.predict(data),
    "fp32": lambda model, data: model.predict(data, precision="fp32"),
}


def main(data: str) -> None:
    with tempfile.TemporaryDirectory() as caches:
        os.environ["DHD_CACHE"] = caches
        noise = np.random.default_rng(0).integers(0, 256, (4, 224, 224, 3), np.uint8)
        model = dhd.train((noise, [0, 1] * 2), epochs=1)
        print(flush=True)
        for turn in sys.stdin:
            os.environ["DHD_CACHE"] = tempfile.mkdtemp(dir=caches)
            clock, cpu = time.perf_counter(), sum(os.times()[:4])
            TURNS[turn.strip()](model, data)
            print(json.dumps({"clock": time.perf_counter() - clock, "CPU": sum(os.times()[:4]) - cpu}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
