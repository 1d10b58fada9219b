import torch

from dhd_kernels import margin_disparity
from tests.kernels.cases import check, random_logits


def test_matches_float64(backend):
    check(lambda ops, *logits: ops.margin_disparity(*logits, 0.3, 7.0), *random_logits(9, 11, device=backend))


def test_worked_example_has_a_gradient_only_on_the_ramp(backend):
    head = torch.tensor([[-1.0, 0.0], [0.0, 0.0], [0.5, 0.0], [2.0, 0.0], [3.0, 0.0]], device=backend)
    disparity = margin_disparity(torch.zeros_like(head), head.requires_grad_(), rho=2.0)
    disparity.sum().backward()
    assert disparity.tolist() == [1, 1, 0.75, 0, 0]
    assert head.grad.tolist() == [[0, 0], [0, 0], [-0.5, 0.5], [0, 0], [0, 0]]
