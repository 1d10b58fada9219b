"""Labelled source images, and the part of them that is held out."""

import statistics
from collections import Counter
from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.data import ImageSet, LabelledImages
from dhd.data.labels import MAX_CLASSES
from dhd.data.samples import in_content_order
from dhd.errors import DhdError
from dhd.model.memory import first_of_each_class

_HELD_OUT_SHARE, _MOST_HELD_OUT, _FEWEST_TO_SPARE_ONE = 0.1, 2000, 5
_SIZE_SAMPLE = 16


@dataclass(frozen=True)
class Part:
    """Some labelled source images."""

    images: ImageSet
    labels: Tensor

    @classmethod
    def shuffled(cls, data: LabelledImages, classes: list[str]) -> "Part":
        """In a random order that depends on the seed and the content alone."""
        data = in_content_order(data)
        whole = cls(data.images, torch.from_numpy(data.indices(classes)))
        return whole[torch.randperm(len(whole))]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Tensor | slice) -> "Part":
        indices = torch.arange(len(self))[chosen]
        return Part(self.images.subset(indices.tolist()), self.labels[indices])

    def unseen_in(self, other: "Part") -> "Part":
        """Without the images that `other` has too."""
        seen = set(map(other.images.digest, range(len(other))))
        return self[torch.tensor([self.images.digest(index) not in seen for index in range(len(self))])]

    def split(self) -> tuple["Part", "Part"]:
        """The images to train on, and about a tenth of each class to hold out."""
        counts = self.labels.bincount()
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(self))
        # Even a rare class needs enough held-out images to show its recall.
        wanted = torch.maximum(counts * share, (counts * _HELD_OUT_SHARE).clamp(1, 10)).round().long()
        wanted[counts < _FEWEST_TO_SPARE_ONE] = 0
        # An image with a twin would be trained on after all.
        digests = [self.images.digest(index) for index in range(len(self))]
        copies = Counter(digests)
        unique = torch.tensor([copies[digest] == 1 for digest in digests])
        held = torch.zeros(len(self), dtype=torch.bool)
        held[unique] = first_of_each_class(self.labels[unique], wanted)
        return self[~held], self[held]


@dataclass(frozen=True)
class Split:
    """A source's `classes`, the images that its network is `trained` on, and those that are `held` out."""

    classes: list[str]
    trained: Part
    held: Part


def check_classes(classes: list[str], origin: str) -> None:
    """Refuse a source that no classifier can be made of."""
    if len(classes) < 2:
        raise DhdError(f"{origin}: has only one class, {classes[0]!r}, and a classifier needs at least two.")
    if len(classes) > MAX_CLASSES:
        raise DhdError(f"{origin}: has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")


def typical_size(images: ImageSet) -> tuple[int, int]:
    """The median height and width of the first few images."""
    shapes = [images.read(index).shape[:2] for index in range(min(len(images), _SIZE_SAMPLE))]
    heights, widths = zip(*shapes, strict=True)
    return statistics.median_high(heights), statistics.median_high(widths)
