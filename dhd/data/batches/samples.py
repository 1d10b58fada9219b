"""What a training batch is drawn from."""

from typing import Protocol

import torch
from torch import Tensor

from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.images.ahead import ahead, decoded
from dhd.data.images.image_set import ImageSet
from dhd.data.images.labels import LabelledImages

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
        missing = []
        for row, index in zip(batch.numpy(), indices.tolist(), strict=True):
            if index in self._slots:
                row[:] = self._kept[self._slots[index]]
            else:
                missing.append((row, index))
        # At full size, so that an image in a model's memory is known again by its bytes.
        for (row, index), image in zip(missing, decoded(self._images, [index for _, index in missing]), strict=True):
            row[:] = self._preprocessing.fit(image).numpy()
            if len(self._slots) < len(self._kept):
                self._kept[self._slots.setdefault(index, len(self._slots))] = row
        return batch


def content_order(images: ImageSet) -> list[int]:
    """The images' indices by digest: an order that names and folders, and so labels, cannot reach."""
    return sorted(range(len(images)), key=list(ahead(images, images.digest)).__getitem__)


def in_content_order(data: LabelledImages) -> LabelledImages:
    """The same images and labels, in that order."""
    return data.subset(content_order(data.images))


class ShuffledIndices:
    """Endless indices that go through all `count` before any comes again."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.pending = torch.empty(0, dtype=torch.long)

    def draw(self, size: int) -> Tensor:
        """The next `size` of them."""
        while len(self.pending) < size:
            self.pending = torch.cat([self.pending, torch.randperm(self.count)])
        drawn, self.pending = self.pending[:size], self.pending[size:]
        return drawn


class BalancedIndices(ShuffledIndices):
    """Endless indices into `labels`, among which each class is equally likely, however rare."""

    def __init__(self, labels: Tensor) -> None:
        counts = labels.bincount()
        self._members = labels.argsort(stable=True)
        self._starts, self._counts = (counts.cumsum(0) - counts)[counts > 0], counts[counts > 0]
        super().__init__(len(self._counts))

    def draw(self, size: int) -> Tensor:
        classes = super().draw(size)
        places = (torch.rand(size, dtype=torch.float64) * self._counts[classes]).long()
        return self._members[self._starts[classes] + places]
