"""The terms of Theorem 2 of Shen et al. (AISTATS 2024), which bounds the error on the target."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import one_hot

from dhd_kernels import margin_disparity


@dataclass(frozen=True)
class HeadLogits:
    """One domain's logits [n, classes]: the classifier `f`'s, a head `f'`'s, and the weighted source head `f₀`'s."""

    task: Tensor
    head: Tensor
    prior: Tensor


def margin_error(logits: Tensor, labels: Tensor, rho: float) -> float:
    """The mean ramp loss of the true class's margin: 1 for a mistake, and 0 from a margin of `rho`."""
    return float(margin_disparity(one_hot(labels, logits.shape[1]).to(logits), logits, rho=rho).mean())


def disparity_gap(source: HeadLogits, target: HeadLogits, rho: float) -> float:
    """How much more `f' + f₀` disagrees with `f` on the target than on the source.

    The discrepancy of Equation 17 is the supremum of this over `f'`.
    """
    on_source, on_target = (margin_disparity(one.task, one.head, one.prior, rho=rho) for one in (source, target))
    return float(on_target.mean() - on_source.mean())
