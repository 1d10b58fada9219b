"""Every op of `dhd_kernels` in plain torch, under the same name and with the same results.

These run on any device and have derivatives of every order. Half-precision logits give float32 results.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

__all__ = [
    "consistency_loss",
    "information_loss",
    "margin",
    "margin_disparity",
    "mdd_loss",
    "scalar_head_loss",
]


def _widen(logits: Tensor) -> Tensor:
    return logits if logits.dtype == torch.float64 else logits.float()


def _ensemble(head: Tensor, prior: Tensor | None, gamma: float) -> Tensor:
    return _widen(head) if prior is None else _widen(head) + gamma * _widen(prior)


def _mean(rows: Tensor) -> Tensor:
    """The mean over the first dimension, or 0 where there are no rows."""
    return rows.sum(0) / max(rows.shape[0], 1)


def mdd_loss(
    task: Tensor,
    head: Tensor,
    prior: Tensor | None = None,
    num_source: int = 0,
    gamma: float = 1.0,
    eps: float = 1e-5,
) -> tuple[Tensor, Tensor]:
    """Mean `-log p[y]` over the first `num_source` rows, and mean `-log(1 - p[y] + eps)` over the rest.

    `p = softmax(head + gamma * prior)` and `y = argmax(task)`.
    """
    sides = [num_source, head.shape[0] - num_source]
    source_log_p, log_p = _ensemble(head, prior, gamma).log_softmax(1).split(sides)
    source_label, label = task.argmax(1, keepdim=True).split(sides)
    source = -source_log_p.gather(1, source_label)
    # 1 - p[y] is summed from the other classes, since the subtraction loses every digit as p[y] nears 1.
    # The filler is finite so that a row whose other classes are all masked has a gradient.
    others = log_p.scatter(1, label, torch.finfo(log_p.dtype).min)
    log_eps = log_p.new_full((), math.log(eps) if eps > 0 else -math.inf)
    target = -torch.logaddexp(others.logsumexp(1), log_eps)
    return _mean(source.squeeze(1)), _mean(target)


def margin(task: Tensor, head: Tensor, prior: Tensor | None = None, gamma: float = 1.0) -> Tensor:
    """Per row, `a[y] - max(a[c] for c != y)`, with `a = head + gamma * prior` and `y = argmax(task)`."""
    logits = _ensemble(head, prior, gamma)
    label = task.argmax(1, keepdim=True)
    return logits.gather(1, label).squeeze(1) - logits.scatter(1, label, -math.inf).max(1).values


def margin_disparity(
    task: Tensor, head: Tensor, prior: Tensor | None = None, gamma: float = 1.0, rho: float = 1.0
) -> Tensor:
    """Per row, `clamp(1 - margin / rho, 0, 1)`."""
    return (1 - margin(task, head, prior, gamma) / rho).clamp(0, 1)


def scalar_head_loss(
    head: Tensor, prior: Tensor | None = None, num_source: int = 0, gamma: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Mean `-log sigmoid(a)` over the first `num_source` rows, and mean `-log sigmoid(-a)` over the rest.

    `a = head + gamma * prior`.
    """
    logits = _ensemble(head, prior, gamma).flatten()
    source = -functional.logsigmoid(logits[:num_source])
    target = -functional.logsigmoid(-logits[num_source:])
    return _mean(source), _mean(target)


def information_loss(logits: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over rows of `-sum(p * log p)`, and the mean over rows of `p = softmax(logits)`."""
    log_p = _widen(logits).log_softmax(1)
    p = log_p.exp()
    entropy = -(p * log_p.masked_fill(p == 0, 0)).sum(1)
    return _mean(entropy), _mean(p)


def consistency_loss(teacher: Tensor, student: Tensor, threshold: float = 0.9) -> Tensor:
    """The mean over all rows of `[max softmax(teacher) >= threshold] * -log softmax(student)[y]`.

    `y = argmax(teacher)`.
    """
    teacher = _widen(teacher.detach())
    confident = teacher.softmax(1).amax(1) >= threshold
    losses = functional.cross_entropy(_widen(student), teacher.argmax(1), reduction="none")
    # Not a product: a dropped row counts 0 even where its class is masked, while a NaN still shows.
    return _mean(torch.where(confident | losses.isnan(), losses, 0))
