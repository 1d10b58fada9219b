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
