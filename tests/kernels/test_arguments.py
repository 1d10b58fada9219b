"""A wrong argument is a Python error, on the eager path and through the registered operator alike."""

import contextlib

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import dhd_kernels as ops
from tests.kernels.cases import every_op, random_logits

LOGITS = torch.zeros(4, 3)

MISTAKES = {
    "one dimension": (
        ValueError,
        r"head must be \[rows, classes\]",
        lambda: ops.margin(LOGITS[0], LOGITS[0]),
    ),
    "three dimensions": (
        ValueError,
        r"logits .* not \[1, 4, 3\]",
        lambda: ops.information_loss(LOGITS[None]),
    ),
    "one class": (ValueError, "2 to", lambda: ops.information_loss(LOGITS[:, :1])),
    "too many classes": (
        ValueError,
        "2 to",
        lambda: ops.information_loss(LOGITS[:1, :1].expand(1, 2**24 + 1)),
    ),
    "too many rows": (ValueError, "rows", lambda: ops.information_loss(LOGITS[:1].expand(2**31, 3))),
    "wide scalar head": (ValueError, r"\[rows\] or \[rows, 1\]", lambda: ops.scalar_head_loss(LOGITS)),
    "scalar head of no rank": (ValueError, r"not \[\]", lambda: ops.scalar_head_loss(LOGITS[0, 0])),
    "shorter teacher": (ValueError, r"teacher is \[2, 3\]", lambda: ops.consistency_loss(LOGITS[:2], LOGITS)),
    "narrower prior": (ValueError, r"prior is \[4, 2\]", lambda: ops.mdd_loss(LOGITS, LOGITS, LOGITS[:, :2])),
    "integer head": (TypeError, "torch.int64", lambda: ops.margin(LOGITS, LOGITS.long())),
    "integer task": (TypeError, "task is torch.int32", lambda: ops.margin(LOGITS.int(), LOGITS)),
    "double prior": (
        TypeError,
        "prior is torch.float64",
        lambda: ops.margin(LOGITS, LOGITS, LOGITS.double()),
    ),
    "no task": (TypeError, "task must be a tensor", lambda: ops.margin(None, LOGITS)),
    "array": (TypeError, "logits must be a tensor", lambda: ops.information_loss(LOGITS.numpy())),
    "other device": (ValueError, "task is on meta", lambda: ops.margin(LOGITS.to("meta"), LOGITS)),
    "negative num_source": (ValueError, "num_source", lambda: ops.mdd_loss(LOGITS, LOGITS, num_source=-1)),
    "large num_source": (
        ValueError,
        "from 0 to 4, not 5",
        lambda: ops.scalar_head_loss(LOGITS[:, 0], None, 5),
    ),
    "negative eps": (ValueError, "eps", lambda: ops.mdd_loss(LOGITS, LOGITS, eps=-1.0)),
    "zero rho": (ValueError, "rho", lambda: ops.margin_disparity(LOGITS, LOGITS, rho=0.0)),
    "sparse": ((RuntimeError, ValueError), None, lambda: ops.information_loss(LOGITS.to_sparse())),
}


@pytest.mark.parametrize(
    "mode", [contextlib.nullcontext, lambda: FlopCounterMode(display=False)], ids=["eager", "operator"]
)
@pytest.mark.parametrize(("error", "message", "mistake"), MISTAKES.values(), ids=MISTAKES.keys())
def test_mistake_is_named(mode, error, message, mistake):
    with mode(), pytest.raises(error, match=message):
        mistake()


def test_operators_check_for_themselves():
    with pytest.raises(ValueError, match="task is"):
        torch.ops.dhd_kernels.margin(LOGITS[:1], LOGITS, None, 0, 1.0, 0.0)
    margins, saved = torch.ops.dhd_kernels.margin(LOGITS, LOGITS, None, 0, 1.0, 0.0)
    with pytest.raises(ValueError, match="do not match"):
        torch.ops.dhd_kernels.margin_backward([margins[:1]], saved, LOGITS, None, 0, 1.0, 0.0, True, False)


def test_freed_storage_is_refused():
    logits = LOGITS.clone()
    logits.untyped_storage().resize_(0)
    with pytest.raises((ValueError, RuntimeError), match="storage"):
        ops.information_loss(logits)


@every_op
def test_inputs_are_left_alone_and_must_not_change_before_backward(op):
    task, head, prior = random_logits(4, 5)
    outputs = op(ops, task, head.requires_grad_(), prior)
    total = sum(output.sum() for output in outputs) if isinstance(outputs, tuple) else outputs.sum()
    total.backward(retain_graph=True)
    assert all(map(torch.equal, (task, head, prior), random_logits(4, 5)))
    head.detach().add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        total.backward()
