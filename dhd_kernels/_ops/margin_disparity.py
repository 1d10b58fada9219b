import torch
from torch import Tensor

from dhd_kernels import reference
from dhd_kernels._dispatch import FusedOp
from dhd_kernels._kernel import Kernel

_OP = FusedOp(
    Kernel("margin_disparity", lambda rows, classes: ((rows,),), saved_per_row=3),
    lambda task, head, prior, _, gamma, rho: reference.margin_disparity(task, head, prior, gamma, rho),
)


def margin_disparity(
    task: Tensor, head: Tensor, prior: Tensor | None = None, gamma: float = 1.0, rho: float = 1.0
) -> Tensor:
    """The ramp loss of each row's margin (Zhang et al., ICML 2019).

        disparity = clamp(1 - margin(task, head, prior, gamma) / rho, 0, 1)

    Gradients flow to `head` and `prior` in the rows where the result is strictly between 0 and 1.
    """
    if not rho > 0:
        raise ValueError(f"margin_disparity: rho must be above 0, not {rho}")
    if torch.jit.is_scripting():
        return torch.ops.dhd_kernels.margin_disparity(task.detach(), head, prior, 0, gamma, rho)[0]
    return _OP.run(task, head, prior, 0, gamma, rho)[0]
