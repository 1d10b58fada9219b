"""Every op and dtype against float64, on shapes and layouts that Hypothesis picks."""

import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dhd_kernels import reference
from tests.kernels.cases import check, every_dtype, every_op, random_logits
from tests.kernels.host.library import IS_SANITIZED

LAYOUTS = {
    "contiguous": lambda logits: logits,
    "transposed": lambda logits: logits.T.contiguous().T,
    "padded rows": lambda logits: torch.cat([logits[:, :1], logits], 1)[:, 1:],
    "alternate columns": lambda logits: logits.repeat_interleave(2, 1)[:, ::2],
    "one row repeated": lambda logits: logits[:1].expand_as(logits),
}

seeded = settings(
    max_examples=4 if IS_SANITIZED else 15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def problems(draw):
    rows, classes = draw(st.integers(1, 9)), draw(st.integers(2, 70))
    scale = draw(st.sampled_from([2.0, 0.01, 8.0]))
    logits = random_logits(rows, classes, torch.float64, seed=draw(st.integers(0, 2**16)), scale=scale)
    if draw(st.booleans()):
        logits = [tensor.round() for tensor in logits]  # ties
    layouts = [LAYOUTS[draw(st.sampled_from(list(LAYOUTS)))] for _ in logits]
    return logits, layouts, draw(st.booleans())


def arguments(problem, dtype, device):
    logits, layouts, has_prior = problem
    task, head, prior = (layout(tensor.to(device, dtype)) for tensor, layout in zip(logits, layouts, strict=True))
    return task, head, prior if has_prior else None


@every_op
@every_dtype
@seeded
@given(problem=problems())
def test_fused_matches_float64(backend, op, dtype, problem):
    check(op, *arguments(problem, dtype, backend))


@every_op
@every_dtype
@seeded
@given(problem=problems())
def test_reference_matches_float64(op, dtype, problem):
    check(op, *arguments(problem, dtype, "cpu"), ops=reference)
