"""Times one op's forward and backward: fused, in plain torch, compiled, and at the memory floor."""

import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pytest
import torch
from torch import Tensor

import dhd_kernels
from dhd_kernels import reference

SIZES = [(64, 31), (1024, 345), (4096, 1000), (4096, 21843)]
CONTENDERS = ["fused", "torch", "compiled", "floor"]

every_size = pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")
every_contender = pytest.mark.parametrize("contender", CONTENDERS)

Op = Callable[..., Any]
"""Called as op(module, *inputs), where the module is dhd_kernels or its reference."""


class Floor(torch.autograd.Function):
    """Moves the bytes that a fused op must, and does no other work.

    Forward reads every input. Backward writes each gradient, and with `rereads` reads its input to do so.
    """

    @staticmethod
    def forward(ctx: Any, rereads: bool, *inputs: Tensor) -> Tensor:
        ctx.rereads = rereads
        ctx.save_for_backward(*(tensor for tensor in inputs if tensor.requires_grad))
        return [tensor.sum() for tensor in inputs][-1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grads = [tensor.neg() if ctx.rereads else torch.zeros_like(tensor) for tensor in ctx.saved_tensors]
        return (None,) * (len(ctx.needs_input_grad) - len(grads)) + tuple(grads)


class Bench:
    """Builds inputs, and times an op on them. Inputs that need a gradient come last."""

    def __init__(
        self, benchmark: Any, device: torch.device, dtype: torch.dtype, seconds: float, clock: Callable[[], float]
    ) -> None:
        self.benchmark, self.device, self.dtype, self.seconds, self.clock = benchmark, device, dtype, seconds, clock
        self.generator = torch.Generator(device).manual_seed(0)
        # Several steps a round keep a GPU's queue full, as a training loop does.
        self.steps_per_round = 20 if device.type == "cuda" else 1

    def logits(self, size: tuple[int, int], grad: bool = True) -> Tensor:
        logits = torch.empty(size, dtype=self.dtype, device=self.device)
        return logits.uniform_(-5, 5, generator=self.generator).requires_grad_(grad)

    def run(self, name: str, contender: str, op: Op, inputs: Sequence[Tensor], rereads: bool = True) -> None:
        step = _step(_forward_of(contender, op, rereads), inputs)
        leaves = sum(tensor.requires_grad for tensor in inputs)
        if contender == "floor":
            fused = _step(_forward_of("fused", op, rereads), inputs)
            self.benchmark.extra_info["times_the_floor"] = self._ratio(fused, step)
        self.record(name, contender, step, inputs[0], passes=len(inputs) + leaves * (2 if rereads else 1))

    def record(self, name: str, contender: str, step: Callable[[], Any], logits: Tensor, passes: int) -> None:
        """Time `step`, which must move `passes` times the bytes of `logits`."""
        repeat, times = partial(self._time, step), self.steps_per_round
        once = repeat(1)
        if once < self.seconds:
            once = statistics.median(repeat(1) for _ in range(5))
        rounds = max(3, round(self.seconds / once / times))
        self.benchmark.group = f"{name} {list(logits.shape)}"
        self.benchmark.extra_info.update(
            op=name,
            contender=contender,
            shape=list(logits.shape),
            steps_per_round=times,
            bytes=passes * logits.nbytes,
            setting=self._setting(),
        )
        self.benchmark.pedantic(repeat, (times,), rounds=rounds, warmup_rounds=rounds // 4)

    def _time(self, step: Callable[[], Any], times: int) -> float:
        start = self.clock()
        for _ in range(times):
            step()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return (self.clock() - start) / times

    def _ratio(self, *steps: Callable[[], Any]) -> float:
        """The first one's median time over the second's. They take turns, so that both meet the same noise."""
        taken: tuple[list[float], ...] = [], []
        while len(taken[1]) < 9 or sum(taken[1]) * self.steps_per_round < self.seconds:
            for step, times in zip(steps, taken, strict=True):
                times += [self._time(step, self.steps_per_round) for _ in range(3)]
        return statistics.median(taken[0]) / statistics.median(taken[1])

    def _setting(self) -> str:
        if self.device.type == "cuda":
            place = torch.cuda.get_device_name(self.device)
        else:
            threads = torch.get_num_threads()
            place = f"{threads} thread{'s' * (threads > 1)}, {dhd_kernels.backends()['cpu']['instruction_set']}"
        return f"{place}, {str(self.dtype).removeprefix('torch.')}, torch {torch.__version__}"


def _forward_of(contender: str, op: Op, rereads: bool) -> Callable[..., Any]:
    if contender == "floor":
        return lambda *inputs: Floor.apply(rereads, *inputs)
    module = dhd_kernels if contender == "fused" else reference

    def forward(*inputs: Tensor) -> Any:
        return op(module, *inputs)

    if contender != "compiled":
        return forward
    torch.compiler.reset()
    return torch.compile(forward, fullgraph=True, dynamic=False)


def _step(forward: Callable[..., Any], inputs: Sequence[Tensor]) -> Callable[[], Any]:
    """Forward and backward. The first of each runs here, so compilation is never timed."""
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    outputs = forward(*inputs)
    seeds = [torch.rand_like(output) + 1 for output in (outputs if isinstance(outputs, tuple) else [outputs])]
    torch.autograd.grad(outputs, leaves, seeds)
    return lambda: torch.autograd.grad(forward(*inputs), leaves, seeds)
