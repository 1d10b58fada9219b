import pytest
import torch
from torch import nn
from torch.nn import functional

import dhd_export

SIZE = (12, 16)


class Task(nn.Module):
    """Has the resized pixels among its features, so that any difference in resizing shows."""

    def __init__(self, mode, tamper):
        super().__init__()
        self.mode, self.tamper = mode, tamper
        self.net = nn.Sequential(nn.Conv2d(3, 4, 3, stride=4), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
        self.classifier = nn.Linear(48, 3)

    def forward(self, images):
        pixels = images.permute(0, 3, 1, 2).float()
        pixels = functional.interpolate(pixels, size=SIZE, mode=self.mode, antialias=True) / 255
        hidden = self.net(pixels)
        probabilities = self.tamper(self.classifier(hidden)).softmax(1)
        return probabilities, torch.cat([hidden, pixels.flatten(1)], 1), 1 - probabilities.amax(1)


class Discriminators(nn.Module):
    def __init__(self, tamper):
        super().__init__()
        self.tamper = tamper
        self.head = nn.Linear(48 + 3 * 12 * 16, 3)

    def forward(self, features):
        logits = self.head(features)
        return logits, self.tamper(logits * 2)


@pytest.fixture(scope="session")
def modules():
    def make(mode="bicubic", in_task=lambda logits: logits, in_discriminators=lambda logits: logits):
        torch.manual_seed(0)
        return Task(mode, in_task).eval(), Discriminators(in_discriminators).eval()

    return make


@pytest.fixture(scope="session")
def export():
    def run(pair, out, format, **options):
        return dhd_export.export(
            *pair,
            out,
            format=format,
            classes=["cat", "dog", "猫"],
            size=SIZE,
            discriminator_outputs=["source_logits", "target_logits"],
            metadata={"method": "none"},
            lineage=["1. drawn at random"],
            **options,
        )

    return run


@pytest.fixture(scope="session")
def exports(modules, export, tmp_path_factory):
    out = tmp_path_factory.mktemp("exports")
    return {format: export(modules(), out, format) for format in ("onnx", "torchscript", "pt2")}
