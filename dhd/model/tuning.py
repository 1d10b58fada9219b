"""What a run trains. It is decided once, and all else asks it."""

import timeit
from collections.abc import Sequence
from enum import StrEnum

import torch
from torch.utils.flop_counter import FlopCounterMode

from dhd.data.batches.augment import EmbeddingViews, ImageViews, Views
from dhd.model.encoder import Encoder
from dhd.model.network import Network


class Tuning(StrEnum):
    """All of the small net, or the heads behind a pretrained backbone with none, the last half or all of that.

    Each has its own defaults.
    """

    SMALL = "small"
    FROZEN = "frozen"
    PARTIAL = "partial"
    FINE_TUNED = "fine-tuned"

    @classmethod
    def of(cls, pretrained: bool, fine_tune: bool) -> "Tuning":
        """The small net always trains, and a pretrained backbone only on request."""
        return cls.SMALL if not pretrained else cls.FINE_TUNED if fine_tune else cls.FROZEN

    @property
    def moves_backbone(self) -> bool:
        """Whether a step makes every embedding stale."""
        return self is not Tuning.FROZEN

    def trained_part(self, network: Network) -> Network:
        """What the run's batches pass through. They hold images if it has the backbone, and else embeddings."""
        return network if self.moves_backbone else network.on_embeddings()

    def freeze(self, network: Network) -> None:
        """Fix the part of a moving backbone that is not trained."""
        weights = list(network.encoder.parameters())
        for weight in weights[: len(weights) // 2] if self is Tuning.PARTIAL else ():
            weight.requires_grad_(False)

    def views(self, network: Network, augment: Sequence[str], device: torch.device) -> Views:
        """How those batches are augmented."""
        return ImageViews(tuple(augment), device) if self.moves_backbone else EmbeddingViews(device, network.centre)


def forward_cost(encoder: Encoder) -> int:
    """The floating-point operations for one image."""
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        encoder(torch.zeros(1, 3, *encoder.preprocessing.shape, device=encoder.device))
    return max(1, counter.get_total_flops())


@torch.no_grad()
def milliseconds(encoder: Encoder) -> float:
    """The time for one image in torch, on the encoder's device."""
    pixels = torch.zeros(1, 3, *encoder.preprocessing.shape, device=encoder.device)
    return 1000 * min(timeit.repeat(lambda: encoder(pixels).cpu(), number=1, repeat=5))
