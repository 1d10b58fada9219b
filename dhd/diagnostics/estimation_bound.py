"""Theorem 3 of Shen et al. (AISTATS 2024): what multiplies each domain's Rademacher complexity.

Each function returns the source head's extreme margin ε on its domain, and the coefficient, which is 2 at ε = 0.
"""

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dhd.diagnostics.disparity import HeadLogits
from dhd_kernels import margin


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
    margins = margins.double()
    return float(2 * torch.logaddexp(logsigmoid(margins) + epsilon, logsigmoid(-margins)).min().neg().exp())
