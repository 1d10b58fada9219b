import math

import pytest
import torch

from dhd_kernels import scalar_head_loss
from tests.kernels.cases import check, random_logits


@pytest.mark.parametrize(("rows", "num_source"), [(1, 0), (1, 1), (37, 5), (9000, 4097), (9000, 3)])
@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_matches_float64(backend, shape, rows, num_source):
    _, head, prior = (logits.view(shape) for logits in random_logits(1, rows, device=backend))
    check(lambda ops, *logits: ops.scalar_head_loss(*logits, num_source, 0.3), head, prior)


def test_worked_example(backend):
    source, target = scalar_head_loss(torch.full((2,), math.log(3), device=backend), num_source=1)
    assert (source.item(), target.item()) == pytest.approx((math.log(4 / 3), math.log(4)))


@pytest.mark.parametrize(("dtype", "rel"), [(torch.float32, 5e-7), (torch.float64, 1e-15)])
def test_tiny_gradients_keep_their_relative_accuracy(backend, dtype, rel):
    logits = torch.linspace(-80, 0, 1024, dtype=dtype, device=backend, requires_grad=True)
    scalar_head_loss(logits)[1].backward()
    expected = [1 / (1 + math.exp(-logit)) for logit in logits.tolist()]
    if backend.type == "cuda":
        rel *= 30  # The error of CUDA's fast exponential grows with its argument.
    assert (1024 * logits.grad).tolist() == pytest.approx(expected, rel=rel, abs=0)
