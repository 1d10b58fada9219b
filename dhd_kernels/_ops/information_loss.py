import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel


def _groups(rows: int, device: torch.device) -> int:
    """Enough groups of rows to fill the device, each large enough that its totals are small beside it."""
    most = max(rows // 32, 16) if device.type == "cpu" else rows
    return min((rows + 7) // 8, most, 256)


_OP = FusedOp(
    Kernel(
        "information_loss",
        lambda rows, classes: ((), (classes,)),
        saved_per_row=3,
        task_name=None,
        head_name="logits",
        workspace_rows=_groups,
    ),
    lambda _, logits, *__: reference.information_loss(logits),
)


def information_loss(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The two ingredients of information maximisation (Liang et al., ICML 2020).

    With `p = softmax(logits)`, `[rows, classes]`:

        mean_entropy    = mean over rows of -sum(p * log p)
        mean_prediction = mean over rows of p, `[classes]`

    The loss is `mean_entropy` minus the entropy of `mean_prediction`, which several processes should average
    first. Both are differentiable, and both are 0 where there are no rows.
    """
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.information_loss(None, logits, None, 0, 0.0, 0.0)[:2]
    return _OP.run(None, logits, None, 0, 0.0, 0.0)
