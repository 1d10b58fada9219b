import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel

_OP = FusedOp(Kernel("mdd_loss", lambda rows, classes: ((), ()), saved_per_row=4), reference.mdd_loss)


def mdd_loss(
    task: Tensor,
    head: Tensor,
    prior: Tensor | None = None,
    num_source: int = 0,
    gamma: float = 1.0,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """The two terms of the margin disparity discrepancy loss (Zhang et al., ICML 2019).

    With `y = argmax(task)` and `p = softmax(head + gamma * prior)`, all `[rows, classes]`:

        source_loss = mean of -log p[y]             over the first `num_source` rows
        target_loss = mean of -log(1 - p[y] + eps)  over the other rows

    A side with no rows gives 0. Gradients flow to `head` and `prior`.
    """
    if not eps >= 0:
        raise ValueError(f"mdd_loss: eps must be at least 0, not {eps}")
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.mdd_loss(task.detach(), head, prior, num_source, gamma, eps)[:2]
    return _OP.run(task, head, prior, num_source, gamma, eps)
