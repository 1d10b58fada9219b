"""Fused losses for domain adaptation, forward and backward, on the CPU and CUDA.

`dhd_kernels.reference` has each of them in plain torch.
"""

from dhd_kernels import reference
from dhd_kernels._info import backends, check_backends
from dhd_kernels._ops.consistency_loss import consistency_loss
from dhd_kernels._ops.information_loss import information_loss
from dhd_kernels._ops.margin import margin
from dhd_kernels._ops.margin_disparity import margin_disparity
from dhd_kernels._ops.mdd_loss import mdd_loss
from dhd_kernels._ops.scalar_head_loss import scalar_head_loss

__all__ = [
    "backends",
    "check_backends",
    "consistency_loss",
    "information_loss",
    "margin",
    "margin_disparity",
    "mdd_loss",
    "reference",
    "scalar_head_loss",
]
