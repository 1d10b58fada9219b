import math

import pytest
import torch

from dhd_kernels import mdd_loss, reference
from tests.kernels.cases import check, differentiate, random_logits


@pytest.mark.parametrize("eps", [0.0, 1e-5, 0.3])
@pytest.mark.parametrize("num_source", [0, 2, 5])
def test_matches_float64(backend, num_source, eps):
    check(
        lambda ops, *logits: ops.mdd_loss(*logits, num_source, -0.3, eps),
        *random_logits(5, 11, device=backend),
    )


def test_worked_example_takes_the_first_of_tied_classes(backend):
    task = torch.tensor([[1.0, 1.0, 0.0], [0.0, 2.0, 2.0]], device=backend)
    head = torch.tensor([[1.0, 2.0, 5.0], [1.0, 6.0, 1.0]], device=backend).log()
    source, target = mdd_loss(task, head, num_source=1, eps=0.25)
    assert source.item() == pytest.approx(math.log(8))
    assert target.item() == pytest.approx(math.log(2))


@pytest.mark.parametrize("loss", [mdd_loss, reference.mdd_loss], ids=["fused", "reference"])
@pytest.mark.parametrize("lead", [30.0, 1000.0])
def test_a_certain_head_keeps_its_loss_and_gradient(backend, loss, lead):
    head = torch.tensor([[lead, 0.0, 0.0]], device=backend)
    (target,), (grad,) = differentiate(lambda head: loss(head, head, eps=0.0)[1], head)
    assert target.item() == pytest.approx(lead - math.log(2))
    assert (grad / grad[0, 0]).tolist() == [pytest.approx([1, -0.5, -0.5], rel=1e-4)]


def test_the_task_stays_out_of_the_graph(backend):
    task, head, _ = random_logits(4, 5, device=backend)
    assert not mdd_loss(task.requires_grad_(), head)[1].requires_grad


def test_only_the_prior_may_need_a_gradient(backend):
    task, head, prior = random_logits(4, 5, device=backend)
    check(lambda ops, prior: ops.mdd_loss(task.to(prior), head.to(prior), prior, 2, 0.2)[1], prior)
