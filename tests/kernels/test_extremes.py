"""Sizes and values at the edges. Where the textbook formula breaks down, torch's operators are the judge."""

import pytest
import torch

import dhd_kernels
from dhd_kernels import reference
from tests.kernels.cases import OPS, check, differentiate, every_dtype, every_op, random_logits

ROW_OPS = {name: op for name, op in OPS.items() if name != "scalar_head_loss"}
every_row_op = pytest.mark.parametrize("op", ROW_OPS.values(), ids=ROW_OPS.keys())


@every_op
def test_no_rows_give_zeros(backend, op):
    check(op, *random_logits(0, 5, device=backend))


# Below a vector, whole vectors, the longest row of a warp, and the shortest and longest of a block.
@every_row_op
@pytest.mark.parametrize(("rows", "classes"), [(131, 2), (37, 16), (5, 1024), (2, 1025), (2, 100_000)])
def test_class_counts(backend, op, rows, classes):
    check(op, *random_logits(rows, classes, device=backend))


@every_row_op
@every_dtype
def test_long_rows_at_odd_addresses(backend, op, dtype):
    check(op, *random_logits(3, 2051, dtype, backend))


@every_op
def test_huge_logits(backend, op):
    def with_inexact_gamma(ops, task, head, prior):
        return ops.mdd_loss(task, head, prior, 3, 0.3) if op is OPS["mdd_loss"] else op(ops, task, head, prior)

    check(with_inexact_gamma, *random_logits(6, 21, device=backend, scale=1e30), against=reference)


@every_op
@every_dtype
def test_masked_classes(backend, op, dtype):
    task, head, prior = random_logits(8, 21, dtype, backend)
    task[:, 1::3] = head[:, 1::3] = -torch.inf
    prior[:, 4] = -torch.inf
    # On each side, a row with one class left, and a row whose own class is masked.
    task[[0, 2, 4, 6], 3] = 50
    head[[0, 4], :3] = head[[0, 4], 4:] = -torch.inf
    head[[2, 6], 3] = -torch.inf
    check(op, task, head, prior, against=reference)
    _, grads = differentiate(lambda *logits: op(dhd_kernels, *logits), task, head, prior)
    assert all(grad.isfinite().all() for grad in grads)


@every_row_op
@pytest.mark.parametrize("poisoned", [0, 1, 2], ids=["task", "head", "prior"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf], ids=["nan", "inf", "whole row masked"])
def test_values_that_are_not_finite_propagate_as_in_torch(backend, op, poisoned, value):
    logits = random_logits(8, 21, device=backend)
    labels = logits[0].argmax(1)
    if value < 0:
        logits[poisoned][[0, 1, 6]] = value
    else:
        logits[poisoned][0, labels[0]] = logits[poisoned][6, (labels[6] + 1) % 21] = value
        logits[poisoned][1, [9, 20]] = value
    check(op, *logits, against=reference)


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_scalar_head_that_is_not_finite_propagates_as_in_torch(backend, value):
    head = torch.tensor([value, 1.0, value, 2.0], device=backend)
    check(lambda ops, head: ops.scalar_head_loss(head, None, 2), head, against=reference)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_converts_as_in_torch(backend, dtype):
    values = torch.arange(-(2**15), 2**15, 61).short().view(dtype).to(backend)
    values = torch.cat([values, values.new_tensor([torch.inf, -torch.inf, torch.finfo(dtype).max])])
    head = torch.stack([values, torch.zeros_like(values)], 1).requires_grad_()
    # The margins are the first column widened, and that column's gradient is their gradient narrowed.
    margins = dhd_kernels.margin(torch.zeros_like(head), head)
    torch.testing.assert_close(margins, values.float(), rtol=0, atol=0, equal_nan=True)
    midpoints = (values.float() + (values.view(torch.int16) + 1).view(dtype).float()) / 2
    for wide in (midpoints, values.float() * 1.0007):
        (grad,) = torch.autograd.grad(margins, head, wide, retain_graph=True)
        torch.testing.assert_close(grad[:, 0], wide.to(dtype), rtol=0, atol=0, equal_nan=True)


@every_op
def test_half_and_single_precision_mix(backend, op):
    task, head, prior = random_logits(4, 9, device=backend)
    check(op, task, head.bfloat16(), prior.half())


def test_every_exponential_is_within_a_few_units_in_the_last_place(backend):
    """Each entry of this gradient is e^a over one common sum, however small it is beside the others."""
    if backend.type == "cuda":
        pytest.skip("a GPU's own exponential loses digits on the smallest terms")
    head = torch.linspace(0, -80, 2001)[None].requires_grad_()
    (grad,) = torch.autograd.grad(dhd_kernels.mdd_loss(-head, head, None, 1)[0], head)
    errors = (grad / grad[0, 0]).double()[0, :-1] / head.detach().double().exp()[0, :-1] - 1
    assert errors.abs().max() < 4 * torch.finfo().eps


@pytest.mark.parametrize("classes", [3, 31, 70, 345])
def test_the_first_of_equal_leaders_wins_wherever_they_lie(backend, classes):
    generator = torch.Generator().manual_seed(classes)
    task = torch.zeros(40, classes).scatter_(1, torch.randint(classes, (40, 3), generator=generator), 1.0)
    task[::4] = (2 * task[::4] - 1) * torch.inf  # Infinities of both signs, whose sum is NaN
    head = torch.arange(classes).float().expand(40, -1)
    margins = dhd_kernels.margin(task.to(backend), head.to(backend))
    assert margins.cpu().equal(reference.margin(task, head))


@pytest.mark.parametrize("name", ["mdd_loss", "consistency_loss", "margin"])
@pytest.mark.parametrize("classes", [5, 19, 83])
def test_the_class_may_lie_in_any_column(backend, name, classes):
    _, head, prior = random_logits(classes, classes, device=backend)
    leaders = 20 * torch.eye(classes, device=backend)
    check(OPS[name], leaders, head + leaders, prior if classes == 19 else None)


@every_row_op
@pytest.mark.parametrize("rows", [1, 2, 3, 4])
def test_fewer_rows_than_steps(backend, op, rows):
    check(op, *random_logits(rows, 9, device=backend)[:2], None)
