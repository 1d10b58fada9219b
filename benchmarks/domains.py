"""The benchmarks' data, and the parts that are cut from it."""

from functools import cache
from pathlib import Path

import numpy as np

from dhd.data import LabelledImages, open_labelled

DIGITS = ("mnist", "usps", "mnistm")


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
