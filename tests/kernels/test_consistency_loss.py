import math

import pytest
import torch

from dhd_kernels import consistency_loss
from tests.kernels.cases import check, random_logits


@pytest.mark.parametrize("threshold", [0.0, 0.9, 1.1])
def test_matches_float64(backend, threshold):
    check(
        lambda ops, *logits: ops.consistency_loss(*logits, threshold),
        *random_logits(7, 11, device=backend)[:2],
    )


def test_worked_example_keeps_a_row_at_the_threshold_and_divides_by_all_rows(backend):
    teacher = torch.tensor([[0.0, 1.0, 1.0], [1.0, 1.0, 1.0]], device=backend).log()
    # The dropped row's cross-entropy is infinite.
    student = torch.tensor([[1.0, 1.0, 2.0], [0.0, 1.0, 1.0]], device=backend).log().requires_grad_()
    loss = consistency_loss(teacher.requires_grad_(), student, threshold=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(4) / 2)
    assert student.grad.flatten().tolist() == pytest.approx([0.125, -0.375, 0.25, 0, 0, 0])
    assert teacher.grad is None


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("classes", "threshold"), [(2, 0.6), (2, 0.99), (70, 0.1), (70, 0.9)])
def test_rows_on_either_side_of_the_threshold_are_told_apart(backend, dtype, classes, threshold):
    """The other classes are equal, so that the errors of a rough exponential add up."""
    off_by = torch.logspace(-3.5, -0.5, 12, dtype=torch.float64)
    odds = threshold / (1 - threshold) * torch.cat([1 + off_by, 1 - off_by])
    teacher = torch.zeros(24, classes, dtype=dtype)
    teacher[:, 1] = (odds * (classes - 1)).log()
    student = torch.zeros_like(teacher, device=backend, requires_grad=True)
    consistency_loss(teacher.to(backend), student, threshold).backward()
    assert student.grad.any(1).tolist() == [True] * 12 + [False] * 12


def test_a_dropped_row_counts_nothing_unless_its_softmax_is_nan(backend):
    teacher, inf = torch.zeros(1, 3, device=backend), math.inf
    students = [[0, -inf, -inf], [-inf, 0, 0], [-inf, -inf, -inf], [inf, 0, 0], [0, inf, 0], [0, math.nan, 0]]
    losses = [consistency_loss(teacher, torch.tensor([row], device=backend)).item() for row in students]
    assert losses == pytest.approx([0, 0, *[math.nan] * 4], nan_ok=True)
