"""A kernel as the torch operators `dhd_kernels::<name>` and `dhd_kernels::<name>_backward`.

These are what compilers, tracers and tensor subclasses see. Anyone can call them, so they check everything.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NoReturn

import torch
from torch import Tensor

from dhd_kernels._backend import Launcher, launchers
from dhd_kernels._kernel import Kernel, Scalars

_SHARED = "Tensor head, Tensor? prior, SymInt num_source, float gamma, float constant"


def register(kernel: Kernel) -> tuple[Any, Any]:
    """Define the two operators, and return them."""
    results = ", ".join(["Tensor"] * (len(kernel.output_shapes(0, 0)) + 1))
    forward = torch.library.custom_op(
        f"dhd_kernels::{kernel.name}",
        partial(_forward, kernel),
        mutates_args=(),
        schema=f"(Tensor? task, {_SHARED}) -> ({results})",
    )
    backward = torch.library.custom_op(
        f"dhd_kernels::{kernel.name}_backward",
        partial(_backward, kernel),
        mutates_args=(),
        schema=f"(Tensor[] grads, Tensor saved, {_SHARED}, bool for_head, bool for_prior) -> Tensor[]",
    )
    forward.register_fake(partial(_fake_forward, kernel))
    backward.register_fake(_fake_backward)
    operators = torch.ops.dhd_kernels
    backward_operator = getattr(operators, f"{kernel.name}_backward").default
    forward.register_autograd(partial(_differentiate, backward_operator), setup_context=_save)
    backward.register_autograd(partial(_refuse_second_derivative, kernel.name))
    return getattr(operators, kernel.name).default, backward_operator


def gradients(
    operator: Any, grads: Sequence[Tensor], tensors: Sequence[Any], scalars: Scalars, wanted: Sequence[bool]
) -> tuple[Tensor | None, Tensor | None]:
    """`Kernel.backward`, through the backward operator."""
    found = operator(list(grads), *tensors, *scalars, wanted[0], wanted[1])
    return found[0] if wanted[0] else None, found[-1] if wanted[1] else None


def _launcher(kernel: Kernel, device: torch.device) -> Launcher:
    launcher = launchers[device]
    if launcher is None:
        raise RuntimeError(f"dhd_kernels has no back end for {device}: use dhd_kernels.reference.{kernel.name}")
    return launcher


def _forward(kernel: Kernel, task: Tensor | None, head: Tensor, prior: Tensor | None, *scalars: Any) -> Any:
    plan = kernel.plan(kernel.check(task, head, prior, scalars[0]))
    task = task if kernel.task_name else None
    outputs, saved = kernel.forward(_launcher(kernel, head.device), plan, task, head, prior, scalars)
    return *outputs, saved


def _fake_forward(kernel: Kernel, task: Tensor | None, head: Tensor, prior: Tensor | None, *scalars: Any) -> Any:
    layout = kernel.check(task, head, prior, scalars[0])
    return tuple(head.new_empty(shape, dtype=layout.real) for shape in (*layout.outputs, layout.saved))


def _backward(
    kernel: Kernel, grads: list[Tensor], saved: Tensor, head: Tensor, prior: Tensor | None, *rest: Any
) -> list[Tensor]:
    scalars, wanted = rest[:3], rest[3:]
    layout = kernel.check(head, head, prior, scalars[0])
    expected = [(shape, layout.real, layout.device) for shape in (*layout.outputs, layout.saved)]
    if [(tensor.shape, tensor.dtype, tensor.device) for tensor in (*grads, saved)] != expected:
        raise ValueError(f"{kernel.name}_backward: grads and saved do not match what forward returns")
    tensors = (saved.contiguous(), head, prior)
    found = kernel.backward(_launcher(kernel, head.device), kernel.plan(layout), grads, tensors, scalars, wanted)
    pairs = zip(found, (head, prior), strict=True)
    return [grad.to(logits.dtype) for grad, logits in pairs if grad is not None and logits is not None]


def _fake_backward(grads: list[Tensor], saved: Tensor, head: Tensor, prior: Tensor | None, *rest: Any) -> list[Tensor]:
    pairs = zip(rest[-2:], (head, prior), strict=True)
    return [logits.new_empty(logits.shape) for wanted, logits in pairs if wanted and logits is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(output[-1], inputs[1], inputs[2])
    ctx.scalars = inputs[3:]
    ctx.mark_non_differentiable(output[-1])


def _differentiate(operator: Any, ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
    found = gradients(operator, grads[:-1], ctx.saved_tensors, ctx.scalars, ctx.needs_input_grad[1:])
    return None, *found, None, None, None


def _refuse_second_derivative(name: str, ctx: Any, *grads: Any) -> NoReturn:
    raise RuntimeError(f"dhd_kernels.{name} has no second derivative: use dhd_kernels.reference.{name}")
