"""Every op behind one signature, and the comparison of values and gradients that the tests share."""

import pytest
import torch

import dhd_kernels
from tests.kernels import formulas

DTYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16]


def _column(logits):
    return None if logits is None else logits[:, 0]


# `ops` is dhd_kernels, its reference or the formulas. gamma = 1/2 is exact, so all three see the same ties.
OPS = {
    "mdd_loss": lambda ops, task, head, prior: ops.mdd_loss(task, head, prior, len(head) // 2, 0.5),
    "margin": lambda ops, task, head, prior: ops.margin(task, head, prior, 0.5),
    "margin_disparity": lambda ops, task, head, prior: ops.margin_disparity(task, head, prior, 0.5, 8.0),
    "scalar_head_loss": lambda ops, task, head, prior: ops.scalar_head_loss(
        _column(head), _column(prior), len(head) // 2, 0.5
    ),
    "information_loss": lambda ops, task, head, prior: ops.information_loss(head),
    "consistency_loss": lambda ops, task, head, prior: ops.consistency_loss(task, head, 0.6),
}

every_op = pytest.mark.parametrize("op", OPS.values(), ids=OPS.keys())
every_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: str(dtype).removeprefix("torch."))


def random_logits(rows, classes, dtype=torch.float32, device="cpu", seed=0, scale=2.0):
    """Task, head and prior. In every other row the task is confident and the head tends to agree."""
    generator = torch.Generator().manual_seed(seed)
    logits = scale * torch.randn(3, rows, classes, generator=generator, dtype=torch.float64)
    favoured = torch.randint(classes, (rows,), generator=generator)[::2]
    logits[0, torch.arange(0, rows, 2), favoured] += 20
    logits[1, torch.arange(0, rows, 2), favoured] += 4 * scale
    # Separate allocations, so that AddressSanitizer guards the ends of each.
    return [tensor.to(device, dtype, copy=True) for tensor in logits]


def as_tuple(outputs):
    return outputs if isinstance(outputs, tuple) else (outputs,)


def differentiate(function, *logits):
    """The outputs, and the gradient for each input of a sum of them with unequal weights."""
    leaves = [None if tensor is None else tensor.detach().requires_grad_() for tensor in logits]
    outputs = as_tuple(function(*leaves))
    weights = [
        (torch.arange(output.numel()) % 5 - 1.5 + 2 * index).view(output.shape).to(output)
        for index, output in enumerate(outputs)
    ]
    present = [leaf for leaf in leaves if leaf is not None]
    grads = torch.autograd.grad(outputs, present, weights, materialize_grads=True)
    return [output.detach() for output in outputs], list(grads)


def assert_close(actual, expected, floor=1.0):
    """Within `actual`'s rounding, plus accumulated error relative to the largest value or to `floor`."""
    info = torch.finfo(actual.dtype)
    accumulated = 1e-12 if actual.dtype == torch.float64 else 1e-5
    expected = expected.cpu().double()
    finite = expected[expected.isfinite()].abs()
    largest = max(finite.max().item() if len(finite) else 0, floor)
    tolerance = {"rtol": 0.51 * info.eps, "atol": accumulated * largest + info.tiny * info.eps}
    torch.testing.assert_close(actual.cpu().double(), expected, equal_nan=True, **tolerance)


def check(op, *logits, ops=dhd_kernels, against=formulas):
    """`op` has the values and gradients of `against`, which sees the same numbers in float64 on the CPU."""
    outputs, grads = differentiate(lambda *leaves: op(ops, *leaves), *logits)
    exact = [None if tensor is None else tensor.cpu().double() for tensor in logits]
    exact_outputs, exact_grads = differentiate(lambda *leaves: op(against, *leaves), *exact)
    for output, expected in zip(outputs, exact_outputs, strict=True):
        assert output.dtype == torch.promote_types(logits[0].dtype, torch.float32)
        assert_close(output, expected, floor=1.0 if output.dim() == 0 else 0.1)
    for grad, expected in zip(grads, exact_grads, strict=True):
        assert_close(grad, expected, floor=1 / max(len(grad), 1))
