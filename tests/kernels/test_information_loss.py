import math

import pytest
import torch

from dhd_kernels import information_loss
from tests.kernels.cases import check, random_logits


@pytest.mark.parametrize(("rows", "classes"), [(1, 7), (19, 300), (2100, 3)])
def test_information_maximisation_matches_float64(backend, rows, classes):
    def maximisation(ops, logits):
        entropy, prediction = ops.information_loss(logits)
        return entropy + (prediction * prediction.log()).sum(), prediction

    check(maximisation, random_logits(rows, classes, device=backend)[1])


def test_worked_example_with_masked_classes(backend):
    entropy, prediction = information_loss(torch.tensor([[1.0, 1.0, 0.0], [1.0, 0.0, 0.0]], device=backend).log())
    assert entropy.item() == pytest.approx(math.log(2) / 2)
    assert prediction.tolist() == pytest.approx([0.75, 0.25, 0])
