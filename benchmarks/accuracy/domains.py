"""The benchmark's data, and the awkward targets that are cut from it."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from dhd.data import LabelledImages, open_labelled

DIGITS = ("mnist", "usps", "mnistm")

# From the number of classes, in a random order, to how many images each keeps, relative to the largest.
PROFILES: dict[str, Callable[[int], np.ndarray]] = {
    "a third of the classes": lambda classes: np.arange(classes) < max(1, classes // 3),
    "a tenth of the classes missing": lambda classes: np.arange(classes) < classes - max(1, classes // 10),
    "one class": lambda classes: np.arange(classes) < 1,
    "long tail": lambda classes: np.geomspace(1, 0.05, classes),
    "two classes at 98 to 2": lambda classes: np.array([1, 2 / 98] + [0] * (classes - 2)),
}


@cache
def domain(folder: Path, name: str, split: str = "train") -> LabelledImages:
    """A digit set's split, a real pair's domain such as "solar/mono", or an Office-31 domain."""
    if name in DIGITS:
        return open_labelled(folder / "digits" / f"{name}_{split}.npz")
    return open_labelled(folder / ("shifts" if "/" in name else "office31") / name)


def of_classes(data: LabelledImages, classes: list[str]) -> LabelledImages:
    """The images of these classes."""
    return data.subset(np.flatnonzero(np.isin(data.labels, classes)))


def shuffled(data: LabelledImages, seed: int, most: int | None = None) -> LabelledImages:
    """Up to `most` of the images, drawn at random."""
    return data.subset(np.random.default_rng(seed).permutation(len(data.labels))[:most])


def split_fifth(data: LabelledImages, seed: int, share: float = 0.2) -> tuple[LabelledImages, LabelledImages]:
    """Images to train on, and a fifth or another `share` that shares no image with them, not even as a copy."""
    digests = np.array([data.images.digest(index).hex() for index in range(len(data.labels))])
    distinct = np.random.default_rng(seed).permutation(np.unique(digests))
    held = np.isin(digests, distinct[: int(share * len(distinct))])
    return data.subset(np.flatnonzero(~held)), data.subset(np.flatnonzero(held))


def reshaped(data: LabelledImages, profile: str, seed: int, most: int | None) -> LabelledImages:
    """`data` with the class shares of one of `PROFILES`, and about `most` images at most."""
    random = np.random.default_rng(seed)
    classes = random.permutation(data.classes)
    weights = PROFILES[profile](len(classes)).astype(float)
    members = [random.permutation(np.flatnonzero(np.equal(data.labels, name))) for name in classes]
    largest = min(len(members[0]) if "98" in profile else max(map(len, members)), (most or np.inf) / weights.sum())
    counts = np.ceil(weights * largest).astype(int)
    return data.subset(np.concatenate([group[:count] for group, count in zip(members, counts, strict=True)]))


def two_sites(first: LabelledImages, second: LabelledImages, seed: int) -> LabelledImages:
    """Two domains as one target. Each has all its images of half the classes, and a quarter of the others'."""
    random = np.random.default_rng(seed)
    half = random.permutation(first.classes)[::2]
    images, labels = [], []
    for site, wanted in (first, True), (second, False):
        kept = np.flatnonzero((np.isin(site.labels, half) == wanted) | (random.random(len(site.labels)) < 0.25))
        images += [Path(site.images.origin, site.images.name(index)) for index in kept]
        labels += [site.labels[index] for index in kept]
    return open_labelled((images, labels))
