import torch

from dhd_kernels import margin
from tests.kernels.cases import check, random_logits


def test_matches_float64(backend):
    check(lambda ops, *logits: ops.margin(*logits, -0.3), *random_logits(5, 11, device=backend))


def test_worked_example_takes_the_first_of_tied_rivals(backend):
    task = torch.tensor([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0]], device=backend)
    head = torch.tensor([[2.0, 5.0, 2.0], [1.0, 0.0, 3.0]], device=backend, requires_grad=True)
    margins = margin(task, head)
    margins.sum().backward()  # whose gradient arrives with stride 0
    assert margins.tolist() == [3, -2]
    assert head.grad.tolist() == [[-1, 1, 0], [1, 0, -1]]
