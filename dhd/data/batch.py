"""One training step's data."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from dhd.data.augment import Views
from dhd.data.samples import Samples, balanced_batches, shuffled_batches


@dataclass(frozen=True)
class Batch:
    """Labelled `source` samples and unlabelled `target` samples, either of which may be empty.

    A method turns samples into inputs with `views`. `indices` are the target samples' places in
    the whole target.
    """

    source: Tensor
    labels: Tensor
    target: Tensor
    indices: Tensor
    views: Views

    @property
    def num_source(self) -> int:
        """The number of labelled samples."""
        return len(self.labels)


@dataclass(frozen=True)
class Feed:
    """All that a run's batches are drawn from. `origin` names the data in messages."""

    origin: str
    views: Views
    source: Samples
    labels: Tensor
    target: Samples | None = None

    def batches(self, source_size: int, target_size: int, device: torch.device) -> Iterator[Batch]:
        """Endless batches. Source classes come equally often, and target samples do."""
        nothing = repeat(torch.empty(0, dtype=torch.long))
        target = self.source if self.target is None else self.target
        labelled = balanced_batches(self.labels, source_size) if len(self.labels) else nothing
        unlabelled = nothing if self.target is None else shuffled_batches(len(target), target_size)
        for chosen, indices in zip(labelled, unlabelled, strict=True):
            labels, places = (part.to(device, non_blocking=True) for part in (self.labels[chosen], indices))
            yield Batch(self.source[chosen], labels, target[indices], places, self.views)


def mix(inputs: Tensor) -> Tensor:
    """Each input blended with up to half of its neighbour in the batch."""
    weights = torch.rand(len(inputs), *[1] * (inputs.ndim - 1)) / 2
    return inputs.lerp(inputs.roll(1, 0), weights.to(inputs, non_blocking=True))
