"""Times one op's forward and backward, fused, in plain torch or compiled, in turns with the memory floor."""

import statistics
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import pytest
import torch
from torch import Tensor

import dhd_kernels
from dhd_kernels import reference

SIZES = [(64, 31), (1024, 345), (4096, 1000), (4096, 21843)]
PEERS = ["torch", "compiled"]
TURN = 3
"""How many rounds a contender takes before the floor takes as many."""

every_size = pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")

Step = Callable[[], Any]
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
        passes = len(inputs) + sum(tensor.requires_grad for tensor in inputs) * (2 if rereads else 1)
        step = _step(_forward_of(contender, op), inputs)
        self.record(name, contender, step, floor_of(inputs, rereads), inputs[0], passes)

    def record(self, name: str, contender: str, step: Step, floor: Step, logits: Tensor, passes: int) -> None:
        """Time `step` and `floor`, which move `passes` times the bytes of `logits`. Both meet the same noise."""
        times, round_numbers = self.steps_per_round, count()
        own: list[float] = []
        floors: list[float] = []

        def let_the_floor_run() -> None:
            if next(round_numbers) % TURN == 0:
                floors.extend(self._time(floor, times) for _ in range(TURN))

        once = self._time(step, 1)
        turns = max(round(self.seconds / once / times / TURN), 2 if once < self.seconds else 1)
        self.benchmark.group = f"{name} {list(logits.shape)}"
        self.benchmark.pedantic(
            lambda: own.append(self._time(step, times)), setup=let_the_floor_run, rounds=turns * TURN
        )
        self.benchmark.extra_info.update(
            op=name,
            contender=contender,
            shape=list(logits.shape),
            microseconds=round(1e6 * statistics.median(own), 1),
            floor=round(1e6 * statistics.median(floors), 1),
            bytes=passes * logits.nbytes,
            setting=self._setting(),
        )

    def _time(self, step: Step, times: int) -> float:
        start = self.clock()
        for _ in range(times):
            step()
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)
        return (self.clock() - start) / times

    def _setting(self) -> str:
        if self.device.type == "cuda":
            place = torch.cuda.get_device_name(self.device)
        else:
            place = f"CPU, {torch.get_num_threads()} thread(s)"
        return f"{place}, {str(self.dtype).removeprefix('torch.')}, torch {torch.__version__}"


def floor_of(inputs: Sequence[Tensor], rereads: bool = True) -> Step:
    return _step(lambda *tensors: Floor.apply(rereads, *tensors), inputs)


def _forward_of(contender: str, op: Op) -> Callable[..., Any]:
    module = reference if contender in PEERS else dhd_kernels

    def forward(*inputs: Tensor) -> Any:
        return op(module, *inputs)

    if contender != "compiled":
        return forward
    torch.compiler.reset()
    return torch.compile(forward, fullgraph=True, dynamic=False)


def _step(forward: Callable[..., Any], inputs: Sequence[Tensor]) -> Step:
    """Forward and backward. The first of each runs here, so compilation is never timed."""
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    outputs = forward(*inputs)
    seeds = [torch.rand_like(output) + 1 for output in (outputs if isinstance(outputs, tuple) else [outputs])]
    torch.autograd.grad(outputs, leaves, seeds)
    return lambda: torch.autograd.grad(forward(*inputs), leaves, seeds)
