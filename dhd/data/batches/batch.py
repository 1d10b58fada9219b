"""One training step's data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from dhd import processes
from dhd.data.batches.augment import Views
from dhd.data.batches.samples import BalancedIndices, Samples, ShuffledIndices
from dhd.devices import send


@dataclass(frozen=True)
class Batch:
    """Labelled `source` samples and unlabelled `target` samples, either of which may be empty.

    A method turns samples into inputs with `views`: `plain`, `weak` or `strong`. `indices` are the target
    samples' places in the whole target. With several processes, this is one process's part of the batch.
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

    @staticmethod
    def gather(rows: Tensor) -> Tensor:
        """The `rows` of every process, with gradients, for a loss that is no mean over samples."""
        return processes.gather(rows)

    @staticmethod
    def average(mean: Tensor) -> Tensor:
        """A mean over the whole batch, with gradients, from the `mean` over this process's part."""
        return mean if processes.count() == 1 else processes.gather(mean[None]).mean(0)

    @staticmethod
    def mixup(concentration: float) -> Callable[[Tensor], Tensor]:
        """A function that blends each row with its neighbour, by one weight from Beta(concentration, concentration).

        Give it the inputs and then their labels. A batch is shuffled, so a neighbour is a random partner.
        """
        weight = float(torch.distributions.Beta(concentration, concentration).sample())
        return lambda rows: rows.lerp(rows.roll(1, 0), weight)


@dataclass(frozen=True)
class Feed:
    """All that a run's batches are drawn from. `origin` names the data in messages."""

    origin: str
    views: Views
    source: Samples
    labels: Tensor
    target: Samples | None = None

    def batches(self, source_size: int, target_size: int, device: torch.device) -> "Batches":
        """Endless batches, of these sizes over all processes."""
        return Batches(self, source_size, target_size, device)


class Batches(Iterator[Batch]):
    """Source classes come equally often, and target samples do. Each process reads only its own part."""

    def __init__(self, feed: Feed, source_size: int, target_size: int, device: torch.device) -> None:
        self._feed, self._device = feed, device
        self._target = feed.source if feed.target is None else feed.target
        self._draws = {
            "source": (BalancedIndices(feed.labels), source_size if len(feed.labels) else 0),
            "target": (ShuffledIndices(len(self._target)), 0 if feed.target is None else target_size),
        }

    def __next__(self) -> Batch:
        count, feed = processes.count(), self._feed
        chosen, indices = (
            order.draw(count * processes.share_of(size)).tensor_split(count)[processes.rank()]
            for order, size in self._draws.values()
        )
        labels, places = (send(part, self._device) for part in (feed.labels[chosen], indices))
        return Batch(feed.source[chosen], labels, self._target[indices], places, feed.views)

    def state_dict(self) -> dict[str, Tensor]:
        """What is left of the present shuffles. Later ones come from torch's generator."""
        return {side: order.pending.clone() for side, (order, _) in self._draws.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Go on from `state_dict`."""
        for side, (order, _) in self._draws.items():
            order.pending = state[side]


def mix(inputs: Tensor) -> Tensor:
    """Each input blended with up to half of its neighbour in the batch."""
    weights = torch.rand(len(inputs), *[1] * (inputs.ndim - 1)) / 2
    return inputs.lerp(inputs.roll(1, 0), send(weights.to(inputs.dtype), inputs.device))
