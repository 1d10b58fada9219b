"""How balanced a stream has lately been."""

import math

import torch
from torch import Tensor, nn

_RECENT_IMAGES_A_CLASS = 4
# Predictions on a balanced stream stray this far from equal shares by their errors alone, and are skewed from there on.
_SLACK, _FULLY_SKEWED = 0.1, 0.4


class RecentClasses(nn.Module):
    """Fading counts of the predicted classes."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes))

    def balance(self, predicted: Tensor) -> float:
        """Count a batch in. Returns 1 if the last few images a class look balanced, down to 0 if not or if too few."""
        classes = len(self.counts)
        room = max(0, _RECENT_IMAGES_A_CLASS * classes - len(predicted))
        self.counts *= (room / self.counts.sum().clamp(min=1)).clamp(max=1)
        self.counts += predicted.bincount(minlength=classes)
        images = float(self.counts.sum())
        distance = float((self.counts / images - 1 / classes).abs().sum()) / 2
        skew = (distance - _SLACK - math.sqrt(classes / (2 * math.pi * images))) / _FULLY_SKEWED
        return (1 - min(1.0, max(0.0, skew))) * min(1.0, images / classes)
