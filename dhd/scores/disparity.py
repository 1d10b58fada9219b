"""The terms of Theorems 2 and 3 of Shen et al. (AISTATS 2024), which bound the error on the target.

Each side of Theorem 3 is the source head's extreme margin ε, and what multiplies that domain's Rademacher complexity.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, one_hot

from dhd_kernels import margin, margin_disparity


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


def source_side(source: HeadLogits) -> tuple[float, float]:
    """The least margin ε, and the largest `2 / ((e^ε − 1)·λ + 1)`, where `λ = σ(margin of f')`."""
    epsilon = float(margin(source.task, source.prior).min())
    return epsilon, _coefficient(margin(source.task, source.head), epsilon)


def target_side(target: HeadLogits) -> tuple[float, float]:
    """The greatest margin ε, and the largest `2·e^ε / ((1 − λ)·e^ε + λ)`, where `λ = σ(−margin of f')`."""
    epsilon = float(margin(target.task, target.prior).max())
    # Dividing through by e^ε gives the source's formula with both signs turned.
    return epsilon, _coefficient(-margin(target.task, target.head), -epsilon)


def _coefficient(margins: Tensor, epsilon: float) -> float:
    # In logarithms, since 1 − λ rounds to 0 at a large margin.
    margins = margins.cpu().double()
    return float(2 * torch.logaddexp(logsigmoid(margins) + epsilon, logsigmoid(-margins)).min().neg().exp())
