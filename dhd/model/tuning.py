"""What a run trains. It is decided once, and all else asks it."""

from collections.abc import Sequence
from enum import StrEnum

import torch

from dhd.data.batches.augment import EmbeddingViews, ImageViews, Views
from dhd.model.network import Network


class Tuning(StrEnum):
    """All of the small net, the heads behind a pretrained backbone, or that backbone too. Each has its own defaults."""

    SMALL = "small"
    FROZEN = "frozen"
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

    def views(self, network: Network, augment: Sequence[str], device: torch.device) -> Views:
        """How those batches are augmented."""
        return ImageViews(tuple(augment), device) if self.moves_backbone else EmbeddingViews(device, network.centre)
