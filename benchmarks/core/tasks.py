"""The 18 real tasks and Office-31's six, in their shapes, and the classifiers that they start from."""

import tempfile
import zlib
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import timm
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

import dhd
from benchmarks.domains import domain
from dhd.data import LabelledImages
from dhd.model.backbones import DEFAULT_PRETRAINED, pretrained_backbone
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder

PAIRS = {
    **{"solar": "mono poly", "waste": "bench web", "aerial": "ucmerced rsscn7", "signs": "german belgian"},
    **{"steel": "neu xsdd", "cracks": "concrete brick", "clothes": "catalogue home", "letters": "fonts street"},
    "flowers": "oxford flickr",
}
OFFICE = "office31"
SHAPES = "whole", "dominated", "long-tailed"
HARMED = 3


class Task(NamedTuple):
    pair: str
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.pair} {self.source}→{self.target}"

    def open(self, data: Path, side: str) -> LabelledImages:
        """The images of the `side` that is its source or its target."""
        return domain(data, side if self.pair == OFFICE else f"{self.pair}/{side}")


TASKS = [Task(pair, *sides.split()[::way]) for pair, sides in PAIRS.items() for way in (1, -1)]
OFFICE_TASKS = [
    Task(OFFICE, a, b) for a in ("amazon", "dslr", "webcam") for b in ("amazon", "dslr", "webcam") if a != b
]


def labels_of(images: LabelledImages) -> Tensor:
    return torch.from_numpy(images.indices(images.classes))


def shaped(task: Task, labels: Tensor, shape: str, seed: int) -> np.ndarray:
    """The indices of a target's images in one of `SHAPES`."""
    random = np.random.default_rng([seed, zlib.crc32(f"{task} {shape}".encode())])
    known, counts = labels.numpy(), labels.bincount().numpy()
    if shape == "whole":
        return np.arange(len(known))
    if shape == "dominated":
        largest = known == counts.argmax()
        return np.r_[np.flatnonzero(largest), random.permutation(np.flatnonzero(~largest))[: round(largest.sum() / 9)]]
    parts = zip(random.permutation(len(counts)), np.geomspace(1, 0.1, len(counts)), strict=True)
    return np.concatenate(
        [random.permutation(np.flatnonzero(known == c))[: max(1, round(counts[c] * k))] for c, k in parts]
    )


def rough_shares(labels: Tensor, classes: int, seed: int) -> Tensor:
    """The true ones, each off by up to a fifth."""
    shares = labels.bincount(minlength=classes) * torch.from_numpy(
        np.random.default_rng(seed).uniform(0.8, 1.2, classes)
    )
    return (shares / shares.sum()).float()


def scores(predicted: Tensor, labels: Tensor) -> tuple[float, float]:
    """Accuracy and mean class accuracy, in percent."""
    right = (predicted == labels).float()
    return 100 * float(right.mean()), 100 * float((labels.bincount(right) / labels.bincount()).nanmean())


def halves(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    first, second = np.array_split(np.random.default_rng(seed).permutation(count), 2)
    return first, second


@cache
def dino() -> Encoder:
    return Encoder(*pretrained_backbone(DEFAULT_PRETRAINED, None, patches=True))


def checkpoint(
    source: LabelledImages, seed: int, name: str = "resnet18.a1_in1k", size: int = 160, whole: bool = False
) -> dhd.Model:
    """An ordinary one, attached with no image. Its last layer is fitted on half of the `source`, or the `whole`."""
    network = timm.create_model(name, pretrained=True, num_classes=len(source.classes))
    with tempfile.TemporaryDirectory() as folder:
        torch.save(network.state_dict(), path := Path(folder, "best.pt"))
        blank, half = (
            dhd.attach(name, weights=path, classes=source.classes, size=size),
            halves(len(source.labels), seed)[0],
        )
        half = slice(None) if whole else half
        fit_last_layer(network.fc, Embedder(blank.encoder).embed(source.images)[half], labels_of(source)[half])
        torch.save(network.state_dict(), path)
        return dhd.attach(name, weights=path, classes=source.classes, size=size)


def fit_last_layer(layer: torch.nn.Linear, rows: Tensor, labels: Tensor) -> None:
    """As a user would, by scikit-learn's defaults."""
    fitted = LogisticRegression(max_iter=1000).fit(rows.numpy(), labels.numpy())
    parts = torch.tensor([-0.5, 0.5]) if layer.out_features == 2 else torch.ones(1)
    layer.load_state_dict(
        {"weight": parts[:, None] * torch.tensor(fitted.coef_), "bias": parts * torch.tensor(fitted.intercept_)}
    )
