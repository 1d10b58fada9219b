import math

import numpy as np
import pytest
import torch

from dhd.scores.disparity import HeadLogits, disparity_gap, margin_error, source_side, target_side


def domain(seed, rows=25, classes=5):
    task, head, noise = torch.randn(3, rows, classes, generator=torch.Generator().manual_seed(seed))
    return HeadLogits(task, head, 2 * task + noise)


def margins(logits, labels):
    return np.array([row[y] - np.delete(row, y).max() for row, y in zip(logits.double().numpy(), labels, strict=True)])


def ramp(values, rho):
    return np.mean([1 if value < 0 else 0 if value > rho else 1 - value / rho for value in values])


@pytest.mark.parametrize(("seed", "rho"), [(0, 1.0), (1, 0.3), (2, 4.0)])
def test_equation_17(seed, rho):
    source, target = domain(seed), domain(seed + 10, rows=9)
    on_source, on_target = (ramp(margins(one.head + one.prior, one.task.argmax(1)), rho) for one in (source, target))
    assert disparity_gap(source, target, rho) == pytest.approx(on_target - on_source, abs=1e-6)
    labels = source.prior.argmax(1)
    assert margin_error(source.task, labels, rho) == pytest.approx(ramp(margins(source.task, labels), rho), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_equations_21_and_22(seed):
    one = domain(seed)
    head, prior = (margins(logits, one.task.argmax(1)) for logits in (one.head, one.prior))
    agree, e_s, e_t = np.exp(head) / (1 + np.exp(head)), prior.min(), prior.max()
    source = max(2 / ((math.exp(e_s) - 1) * lam + 1) for lam in (agree.min(), agree.max()))
    target = max(2 * math.exp(e_t) / ((1 - lam) * math.exp(e_t) + lam) for lam in (1 - agree.max(), 1 - agree.min()))
    assert source_side(one) == pytest.approx((e_s, source), rel=1e-5)
    assert target_side(one) == pytest.approx((e_t, target), rel=1e-5)


def test_large_margins_lose_no_digits():
    task = torch.tensor([[1.0, 0.0]])
    assert target_side(HeadLogits(task, -60 * task, 1000 * task))[1] == pytest.approx(2 * math.exp(60))
    assert source_side(HeadLogits(task, 60 * task, -1000 * task))[1] == pytest.approx(2 * math.exp(60))
