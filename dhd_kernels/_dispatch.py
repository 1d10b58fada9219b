"""The choice, on each call, among a kernel's eager path, its registered operator and the reference."""

import warnings
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch.autograd import forward_ad
from torch.compiler import is_dynamo_compiling

from dhd_kernels import _registered
from dhd_kernels._backend import DEVICE_TYPES, launchers
from dhd_kernels._kernel import Kernel

_PLAIN_TENSORS = frozenset({Tensor, torch.nn.Parameter})
_PLAIN_TYPES = _PLAIN_TENSORS | {type(None)}
_warned_about: set[torch.device] = set()


def _eager_function(kernel: Kernel, backward_operator: Any) -> Any:
    """An autograd function that skips the dispatcher, which costs more than a small batch's whole loss."""

    launch_forward, launch_backward = kernel.forward, kernel.backward

    def forward(ctx: Any, head: Tensor, prior: Tensor | None, rest: tuple[Any, ...]) -> tuple[Tensor, ...]:
        launcher, plan, task, scalars = rest
        outputs, saved = launch_forward(launcher, plan, task, head, prior, scalars)
        ctx.save_for_backward(saved, head, prior)
        ctx.call = launcher, plan, scalars
        return outputs

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        launcher, plan, scalars = ctx.call
        tensors, wanted = ctx.saved_tensors, ctx.needs_input_grad
        # Gradients are enabled here under create_graph, and the operator then refuses a second derivative.
        if is_grad_enabled() or _len_torch_dispatch_stack() or not type(grads[0]) is type(grads[-1]) is Tensor:
            grad_head, grad_prior = _registered.gradients(backward_operator, grads, tensors, scalars, wanted)
        else:
            grad_head, grad_prior = launch_backward(launcher, plan, grads, tensors, scalars, wanted)
        return grad_head, grad_prior, None

    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(kernel.name.title().replace("_", ""), (torch.autograd.Function,), methods)
    # What the engine calls would only look `backward` up, each time.
    function._backward_cls.apply = backward
    return function


class FusedOp:
    """A differentiable kernel. `reference` computes the same from the same six arguments."""

    def __init__(self, kernel: Kernel, reference: Callable[..., Any]) -> None:
        self.kernel = kernel
        self.reference = reference
        self.operator, backward_operator = _registered.register(kernel)
        self.apply_eagerly = _eager_function(kernel, backward_operator).apply
        self._plan_for = lru_cache(64)(lambda form: kernel.plan(kernel.layout(form), reused=True))

    def run(
        self,
        task: Tensor | None,
        head: Tensor,
        prior: Tensor | None,
        num_source: int,
        gamma: float,
        constant: float,
    ) -> Any:
        """The op's outputs, as a tuple."""
        scalars = (num_source, gamma, constant)
        transformed = forward_ad._current_level >= 0 or _are_functorch_transforms_active()
        # Addresses suffice for ordinary memory, while nothing records or overrides torch's operators.
        if not (
            is_dynamo_compiling()
            or transformed
            or type(head) not in _PLAIN_TENSORS
            or type(task) not in _PLAIN_TYPES
            or type(prior) not in _PLAIN_TYPES
            or _len_torch_dispatch_stack()
            or _is_tracing()
            or _is_torch_function_mode_enabled()
        ):
            # Arguments that agree with a head of a known form need no other check.
            form = head.shape, head.dtype, head.device
            plan = self._plan_for(form)
            if not (
                0 <= num_source <= plan.layout.rows
                and (self.kernel.task_name is None if task is None else (task.shape, task.dtype, task.device) == form)
                and (prior is None or (prior.shape, prior.dtype, prior.device) == form)
            ):
                layout = self.kernel.check(task, head, prior, num_source)
                plan = self._plan_for((layout.shape, layout.dtype, layout.device))
            if launcher := launchers[plan.layout.device]:
                # Inside a tuple, `task` stays out of the autograd graph.
                return self.apply_eagerly(head, prior, (launcher, plan, task, scalars))
        elif not isinstance(head, Tensor):
            raise TypeError(f"{self.kernel.name}: {self.kernel.head_name} must be a tensor, not {type(head).__name__}")
        elif not torch.jit.is_tracing():  # A trace warns at each comparison, and the operator checks again.
            self.kernel.check(task, head, prior, num_source)
        # Custom operators have no forward-mode rule and no batching rule, and plain torch has both.
        if not transformed and _operator_serves(head):
            return self.operator(None if task is None else task.detach(), head, prior, *scalars)[:-1]
        outputs = self.reference(task, head, prior, *scalars)
        return outputs if isinstance(outputs, tuple) else (outputs,)


def _operator_serves(head: Tensor) -> bool:
    """Whether the registered operator runs on this tensor's device. If not, the user is told once."""
    device = head.device
    if device.type == "meta":
        return True
    # A traced or fake tensor's device may not exist in this process, so it cannot be probed.
    if is_dynamo_compiling() or type(head) not in _PLAIN_TYPES:
        return device.type in DEVICE_TYPES
    if launchers[device] is not None:
        return True
    if device not in _warned_about:
        _warned_about.add(device)
        warnings.warn(
            f"dhd_kernels has no compiled back end for {device}, so its losses run in plain torch, "
            "which is slower. dhd_kernels.backends() lists what was built.",
            stacklevel=4,
        )
    return False
