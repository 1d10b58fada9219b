"""Targets whose embeddings are known by formula: three classes, each a direction in 48 noisy dimensions."""

import numpy as np
import torch
from torch import nn

import dhd
from dhd.data import open_images
from dhd.labelling.given import GivenLabels
from dhd.labelling.hearing import Hearing
from dhd.opinion.witness import Witness

AXES = torch.linalg.qr(torch.randn(48, 48, generator=torch.Generator().manual_seed(0)))[0]
CLASSES, CAMERAS, STRAY = AXES[:3], AXES[3:6], AXES[6:9]
_GREY, _SCALE = 128, 6


def drawn(counts, apart=5.0, seed=0):
    """Points whose classes lie that far from the origin, and those classes, in a random order."""
    generator = torch.Generator().manual_seed(seed)
    truth = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    truth = truth[torch.randperm(len(truth), generator=generator)]
    return apart * CLASSES[truth] + torch.randn(len(truth), 48, generator=generator), truth


def by_camera(count=600, seed=0):
    """The cameras lie much further apart than the classes, and each leans a little towards one class."""
    points, truth = drawn([count // 3] * 3, 2.0, seed)
    cameras = torch.randint(3, (count,), generator=torch.Generator().manual_seed(seed + 1))
    return points + 15 * (CAMERAS + 0.1 * CLASSES)[cameras], truth


def weights(sloppiness):
    """Those of a linear classifier that also reads so much noise."""
    return (CLASSES + sloppiness * STRAY) / (1 + sloppiness)


def witness(points, sloppiness=2.0):
    return Witness(points @ weights(sloppiness).T, points)


def accuracy(probabilities, truth):
    return float((torch.as_tensor(probabilities).argmax(1) == truth).float().mean())


def as_images(points):
    return (_GREY + _SCALE * points).round().clamp(0, 255).byte().view(-1, 3, 4, 4).permute(0, 2, 3, 1).numpy()


def modules(sloppiness=2.0):
    classifier = nn.Linear(48, 3, bias=False)
    classifier.weight.data = 2 * weights(sloppiness)
    return nn.Flatten(), classifier


def attached(sloppiness=2.0, apart=None):
    """A model whose embeddings of `as_images` are the points. With `apart` it has seen a source of such classes."""
    options = {"mean": [_GREY / 255] * 3, "std": [_SCALE / 255] * 3, "size": 4, "augment": "none"}
    if apart is None:
        return dhd.attach(*modules(sloppiness), classes=list("012"), **options)
    source, validation = ((as_images(x), y.numpy()) for x, y in (drawn([40] * 3, apart, seed) for seed in (8, 9)))
    return dhd.attach(*modules(sloppiness), source, validation=validation, **options)


def heard(witnesses, labels=(), classes=3, shares=None):
    """A hearing whose last images have those `labels`."""
    labels = torch.as_tensor(labels).long()
    images = open_images(np.zeros((len(labels) + 1, 4, 4, 3), np.uint8)).subset(range(len(labels)))
    given = GivenLabels(images, labels, torch.zeros_like(labels), list(map(str, range(classes))), [])
    return Hearing(witnesses, shares, given, torch.zeros(len(labels), dtype=torch.bool))
