"""What a training batch is drawn from."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from dhd.data.image_set import ImageSet
from dhd.data.labels import LabelledImages
from dhd.data.preprocessing import Preprocessing

_KEPT_BYTES = 512 * 2**20


class Samples(Protocol):
    """Rows that are fetched by a tensor of indices. A tensor of images or embeddings is one."""

    def __len__(self) -> int: ...
    def __getitem__(self, indices: Tensor, /) -> Tensor: ...


class FittedImages:
    """Images as uint8 [N, H, W, 3] at the network's size, decoded when first asked for.

    As many as fit in 512 MB are kept, and the others are decoded each time.
    """

    def __init__(self, images: ImageSet, preprocessing: Preprocessing) -> None:
        self._images = images
        self._preprocessing = preprocessing
        height, width = preprocessing.shape
        capacity = min(len(images), _KEPT_BYTES // (height * width * 3))
        self._kept = torch.empty(capacity, height, width, 3, dtype=torch.uint8).numpy()
        self._slots: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, indices: Tensor) -> Tensor:
        batch = torch.empty(len(indices), *self._kept.shape[1:], dtype=torch.uint8)
        for row, index in zip(batch.numpy(), indices.tolist(), strict=True):
            if index in self._slots:
                row[:] = self._kept[self._slots[index]]
                continue
            row[:] = self._preprocessing.fit(self._images.read(index)).numpy()
            if len(self._slots) < len(self._kept):
                self._kept[self._slots.setdefault(index, len(self._slots))] = row
        return batch


def content_order(images: ImageSet) -> list[int]:
    """The images' indices by digest: an order that names and folders, and so labels, cannot reach."""
    return sorted(range(len(images)), key=images.digest)


def in_content_order(data: LabelledImages) -> LabelledImages:
    """The same images and labels, in that order."""
    return data.subset(content_order(data.images))


def shuffled_batches(count: int, size: int) -> Iterator[Tensor]:
    """Endless batches of `size` indices that go through all `count` before any comes again."""
    pending = torch.empty(0, dtype=torch.long)
    while True:
        while len(pending) < size:
            pending = torch.cat([pending, torch.randperm(count)])
        yield pending[:size]
        pending = pending[size:]


def balanced_batches(labels: Tensor, size: int) -> Iterator[Tensor]:
    """Endless batches of `size` indices in which each class is equally likely, however rare."""
    members = labels.argsort(stable=True)
    counts = labels.bincount()
    starts, counts = (counts.cumsum(0) - counts)[counts > 0], counts[counts > 0]
    for classes in shuffled_batches(len(counts), size):
        yield members[starts[classes] + (torch.rand(size, dtype=torch.float64) * counts[classes]).long()]
