"""Labelled source images, and the part of them that is held out."""

import statistics
from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.data import ImageSet, LabelledImages
from dhd.data.batches.samples import in_content_order
from dhd.data.images.labels import MAX_CLASSES
from dhd.errors import DhdError
from dhd.source.duplicates import duplicate_groups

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


@dataclass(frozen=True)
class Split:
    """A source's `classes`, the images that its network is `trained` on, and those that are `held` out.

    Where those are dhd's choice and not the user's, `groups` has the trained images' groups of near copies.
    """

    classes: list[str]
    trained: Part
    held: Part
    groups: Tensor | None = None

    @classmethod
    def given(cls, source: LabelledImages, validation: LabelledImages | None, classes: list[str]) -> "Split":
        """All of the `source`, and the images of `validation` that it lacks."""
        trained = Part.shuffled(source, classes)
        return cls(
            classes, trained, Part.shuffled(validation, classes).unseen_in(trained) if validation else trained[:0]
        )

    @classmethod
    def drawn(cls, source: LabelledImages, nearness: float) -> "Split":
        """About a tenth of each class is held out, in whole groups of near copies. With no `nearness`, in singles."""
        whole = Part.shuffled(source, source.classes)
        groups, counts = duplicate_groups(whole.images, whole.labels, nearness), whole.labels.bincount()
        share = min(_HELD_OUT_SHARE, _MOST_HELD_OUT / len(whole))
        # Even a rare class needs enough held-out images to show its recall.
        wanted = torch.maximum(counts * share, (counts * _HELD_OUT_SHARE).clamp(1, 10)).round().long()
        wanted[counts < _FEWEST_TO_SPARE_ONE] = 0
        largest = (counts // 2 if nearness else torch.ones_like(counts)).tolist()
        held = torch.zeros(len(whole), dtype=torch.bool)
        for first, (size, label) in enumerate(zip(groups.bincount().tolist(), whole.labels.tolist(), strict=False)):
            if 0 < size <= largest[label] and wanted[label] > 0:
                held[first] = True
                wanted[label] -= size
        held = held[groups]
        places = (~held).cumsum(0) - 1
        return cls(source.classes, whole[~held], whole[held], places[groups[~held]])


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
