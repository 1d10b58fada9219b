import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel

_OP = FusedOp(
    Kernel(
        "scalar_head_loss",
        lambda rows, classes: ((), ()),
        saved_per_row=0,
        task_name=None,
        one_logit_per_row=True,
    ),
    lambda _, head, prior, num_source, gamma, __: reference.scalar_head_loss(head, prior, num_source, gamma),
)


def scalar_head_loss(
    head: Tensor, prior: Tensor | None = None, num_source: int = 0, gamma: float = 1.0
) -> tuple[Tensor, Tensor]:
    """The two terms of a scalar domain discriminator's loss (Shen et al., AISTATS 2024, Algorithm 2).

    With `a = head + gamma * prior`, both `[rows]` or both `[rows, 1]`:

        source_loss = mean of -log sigmoid(a)       over the first `num_source` rows
        target_loss = mean of -log(1 - sigmoid(a))  over the other rows

    A side with no rows gives 0. Gradients flow to `head` and `prior`.
    """
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.scalar_head_loss(None, head, prior, num_source, gamma, 0.0)[:2]
    return _OP.run(None, head, prior, num_source, gamma, 0.0)
