"""The few images that a model keeps of the domains it has seen."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import repeat

import torch
from torch import Tensor

from dhd.data import ImageSet
from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.images.ahead import decoded


@dataclass(frozen=True)
class Memory:
    """uint8 images [N, H, W, 3] at the network's size, with a class index each.

    `check` marks source images that nothing was trained on, which measure forgetting. `stage` is
    the entry of the model's history that added each image: 0 for the source, whose labels are true,
    and later ones for targets, whose labels are predictions. `embeddings` are the backbone's outputs
    for the images, kept for as long as the backbone stays frozen.
    """

    images: Tensor
    labels: Tensor
    check: Tensor
    stage: Tensor
    embeddings: Tensor | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Tensor) -> "Memory":
        return Memory(**{name: value[chosen] for name, value in self.tensors().items()})

    def __add__(self, other: "Memory") -> "Memory":
        ours, theirs = self.tensors(), other.tensors()
        return Memory(**{name: torch.cat([ours[name], theirs[name]]) for name in ours if name in theirs})

    def tensors(self) -> dict[str, Tensor]:
        """The fields that are present, by name."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def holds(self, images: ImageSet, preprocessing: Preprocessing) -> Iterator[bool]:
        """For each of `images`, whether it is one of these once it has the network's size."""
        own = {image.numpy().tobytes() for image in self.images}
        if not own:
            return repeat(False, len(images))
        return (preprocessing.fit(image).numpy().tobytes() in own for image in decoded(images))

    @property
    def replayed(self) -> "Memory":
        """The images that a run may train on."""
        return self[~self.check]

    @property
    def of_source(self) -> "Memory":
        """Without the images from targets, whose labels are predictions."""
        return self[self.stage == 0]


def first_of_each_class(labels: Tensor, counts: Tensor) -> Tensor:
    """A mask of the first `counts[c]` entries of each class `c`."""
    order = labels.argsort(stable=True)
    sizes = labels.bincount(minlength=len(counts))
    rank = torch.empty_like(labels)
    rank[order] = torch.arange(len(labels)) - (sizes.cumsum(0) - sizes)[labels[order]]
    return rank < counts[labels]
