import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel

_OP = FusedOp(
    Kernel("margin", lambda rows, classes: ((rows,),), saved_per_row=3),
    lambda task, head, prior, _, gamma, __: reference.margin(task, head, prior, gamma),
)


def margin(task: Tensor, head: Tensor, prior: Tensor | None = None, gamma: float = 1.0) -> Tensor:
    """How far the head puts the task's class ahead of the next best, for each row.

    With `y = argmax(task)` and `a = head + gamma * prior`, all `[rows, classes]`:

        margin = a[y] - max(a[c] for c != y)

    Gradients flow to `head` and `prior`, at `y` and at the first class that attains the maximum.
    """
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.margin(task.detach(), head, prior, 0, gamma, 0.0)[0]
    return _OP.run(task, head, prior, 0, gamma, 0.0)[0]
