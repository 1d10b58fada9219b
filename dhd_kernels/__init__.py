"""Fused losses for domain adaptation."""

from dhd_kernels import reference
from dhd_kernels.reference import (
    consistency_loss,
    information_loss,
    margin,
    margin_disparity,
    mdd_loss,
    scalar_head_loss,
)

__all__ = [
    "consistency_loss",
    "information_loss",
    "margin",
    "margin_disparity",
    "mdd_loss",
    "reference",
    "scalar_head_loss",
]
