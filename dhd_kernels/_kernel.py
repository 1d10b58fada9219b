"""One op's compiled forward and backward: the checks, buffers and addresses that every kernel needs.

Every kernel takes the same arguments, and ignores those that it has no use for:
`task, head, prior, num_source, gamma, constant`. The constant is the op's eps, rho or threshold.

A small batch spends longer here than in C++, so this file makes as few calls as it can.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, empty, empty_like

from dhd_kernels._backend import DTYPES, Launcher

# Class indices are saved as floats, and row indices are 32-bit.
MAX_CLASSES = 2**24
MAX_ROWS = 2**30
_ABSENT = (0, 0)
_SMALL_BATCH = 16384

Allocator = Callable[[], Tensor]
Shapes = tuple[tuple[int, ...], ...]
Scalars = tuple[int, float, float]
"""num_source, gamma, constant"""


@dataclass(frozen=True, slots=True)
class Layout:
    """How a kernel reads its logits, and what it returns: `outputs` and the values for backward, all in `real`."""

    shape: torch.Size
    rows: int
    classes: int
    dtype: torch.dtype
    device: torch.device
    real: torch.dtype
    outputs: Shapes
    saved: tuple[int, int]


@dataclass(frozen=True, slots=True)
class Plan:
    """A layout, and a function for each contiguous buffer that a launch fills. An op has one output or two."""

    layout: Layout
    new_first: Allocator
    new_second: Allocator | None
    new_saved: Allocator
    new_gradient: Allocator
    new_workspace: Allocator
    workspace_rows: int


@dataclass(frozen=True, slots=True)
class Kernel:
    """What Python must know about the op of the same name in csrc/common/ops."""

    name: str
    output_shapes: Callable[[int, int], Shapes]
    """From the numbers of rows and classes."""
    saved_per_row: int
    task_name: str | None = "task"
    """What the public function calls the argument, or None if it has none."""
    head_name: str = "head"
    one_logit_per_row: bool = False
    workspace_rows: Callable[[int, torch.device], int] | None = None
    """From the number of rows and the device: how many rows of scratch space forward needs."""

    def layout(self, form: tuple[torch.Size, torch.dtype, torch.device]) -> Layout:
        """From the head's shape, dtype and device. Raises unless the kernel can take such a head."""
        shape, dtype, device = form
        if dtype not in DTYPES:
            raise TypeError(self._about(self.head_name, f"must be a 16, 32 or 64-bit float, not {dtype}"))
        if self.one_logit_per_row:
            if len(shape) != 1 and shape[1:] != (1,):
                raise ValueError(self._about(self.head_name, f"must be [rows] or [rows, 1], not {list(shape)}"))
            rows, classes = shape[0], 1
        elif len(shape) == 2 and 2 <= shape[1] <= MAX_CLASSES:
            rows, classes = shape
        else:
            expected = f"must be [rows, classes] with 2 to {MAX_CLASSES} classes, not {list(shape)}"
            raise ValueError(self._about(self.head_name, expected))
        if rows > MAX_ROWS:
            raise ValueError(self._about(self.head_name, f"has more than {MAX_ROWS} rows"))
        real = dtype if dtype is torch.float64 else torch.float32
        outputs, saved = self.output_shapes(rows, classes), (self.saved_per_row, rows)
        return Layout(shape, rows, classes, dtype, device, real, outputs, saved)

    def plan(self, layout: Layout, reused: bool = False) -> Plan:
        """How to launch with this `layout`. A small batch's plan, if `reused`, keeps a blank of each buffer."""
        keeps_blanks = reused and layout.rows * layout.classes <= _SMALL_BATCH

        def allocator(size: Sequence[int], dtype: torch.dtype = layout.real) -> Allocator:
            allocate = partial(empty, size=size, dtype=dtype, device=layout.device)
            if reused and 0 in size and size is layout.saved:
                # With nothing to save, every call can share one tensor, if that is fit for autograd.
                with torch.inference_mode(False):
                    return repeat(allocate()).__next__
            # Copying a blank's form is quicker than reading keywords.
            return partial(empty_like, allocate()) if keeps_blanks else allocate

        first, *second = map(allocator, layout.outputs)
        workspace_rows = 0 if self.workspace_rows is None else self.workspace_rows(layout.rows, layout.device)
        return Plan(
            layout,
            new_first=first,
            new_second=second[0] if second else None,
            new_saved=allocator(layout.saved),
            new_gradient=allocator(layout.shape, layout.dtype),
            new_workspace=allocator((workspace_rows, layout.classes)),
            workspace_rows=workspace_rows,
        )

    def check(self, task: Tensor | None, head: Tensor, prior: Tensor | None, num_source: int) -> Layout:
        """The arguments' layout. Raises unless the kernel can safely run on them."""
        dtype, shape, device = head.dtype, head.shape, head.device
        layout = self.layout((shape, dtype, device))
        if num_source < 0 or num_source > layout.rows:
            raise ValueError(self._about("num_source", f"must be from 0 to {layout.rows}, not {num_source}"))
        for name, other in (self.task_name, task), (None if prior is None else "prior", prior):
            if name is not None and not (
                isinstance(other, Tensor) and other.dtype is dtype and other.shape == shape and other.device == device
            ):
                self._check_only_precision_differs(name, other, head)
                layout = self.layout((shape, torch.float32, device))
        return layout

    def _check_only_precision_differs(self, name: str, other: Tensor | None, head: Tensor) -> None:
        """Autocast mixes half and single precision, so that is allowed."""
        if not isinstance(other, Tensor):
            raise TypeError(self._about(name, f"must be a tensor, not {type(other).__name__}"))
        if other.shape != head.shape:
            raise ValueError(self._about(name, f"is {list(other.shape)} but {self.head_name} is {list(head.shape)}"))
        if other.device != head.device:
            raise ValueError(self._about(name, f"is on {other.device} but {self.head_name} is on {head.device}"))
        if other.dtype not in DTYPES or torch.float64 in (other.dtype, head.dtype):
            raise TypeError(self._about(name, f"is {other.dtype} but {self.head_name} is {head.dtype}"))

    def _about(self, argument: str, complaint: str) -> str:
        return f"{self.name}: {argument} {complaint}"

    def forward(
        self,
        launcher: Launcher,
        plan: Plan,
        task: Tensor | None,
        head: Tensor,
        prior: Tensor | None,
        scalars: Scalars,
    ) -> tuple[tuple[Tensor, ...], Tensor]:
        """The outputs, and the values that backward needs."""
        run, place = launcher
        num_source, gamma, constant = scalars
        layout, saved, first = plan.layout, plan.new_saved(), plan.new_first()
        outputs = (first,) if plan.new_second is None else (first, plan.new_second())
        held = [plan.new_workspace()] if plan.workspace_rows else []
        workspace = held[0].data_ptr() if held else 0
        run(
            place(), self.name, False, DTYPES[layout.dtype], layout.rows, layout.classes,
            _ABSENT if task is None else _locate(task, layout, held),
            _locate(head, layout, held),
            _ABSENT if prior is None else _locate(prior, layout, held),
            num_source, gamma, constant,
            saved.data_ptr(), first.data_ptr(), outputs[-1].data_ptr(),
            0, 0, workspace, plan.workspace_rows,
        )  # fmt: skip
        return outputs, saved

    def backward(
        self,
        launcher: Launcher,
        plan: Plan,
        grads: Sequence[Tensor],
        tensors: Sequence[Any],
        scalars: Scalars,
        wanted: Sequence[bool],
    ) -> tuple[Tensor | None, Tensor | None]:
        """The `wanted` gradients of head and prior, in the layout's dtype. `tensors` is saved, head, prior."""
        run, place = launcher
        layout = plan.layout
        num_source, gamma, constant = scalars
        saved, head, prior = tensors
        grad_head = plan.new_gradient() if wanted[0] else None
        grad_prior = plan.new_gradient() if wanted[1] else None
        # Only an op's last output can be more than a number.
        last = grads[-1].contiguous() if layout.outputs[-1] else grads[-1]
        first = grads[0] if len(grads) == 2 else last
        held: list[Tensor] = []
        run(
            place(), self.name, True, DTYPES[layout.dtype], layout.rows, layout.classes,
            _ABSENT,
            _locate(head, layout, held),
            _ABSENT if prior is None else _locate(prior, layout, held),
            num_source, gamma, constant,
            saved.data_ptr(), first.data_ptr(), last.data_ptr(),
            0 if grad_head is None else grad_head.data_ptr(),
            0 if grad_prior is None else grad_prior.data_ptr(),
            0, 0,
        )  # fmt: skip
        return grad_head, grad_prior


def _locate(logits: Tensor, layout: Layout, held: list[Tensor]) -> tuple[int, int]:
    """The address and row stride of `logits`, or of a copy that `held` keeps alive for the launch."""
    if logits.is_contiguous() and logits.dtype is layout.dtype and (address := logits.data_ptr()):
        return address, layout.classes
    if not logits.data_ptr() and logits.numel():
        raise ValueError("dhd_kernels: an argument's storage has been freed")
    # An op with one logit a row reads its whole column as one row.
    if layout.classes == 1 or logits.stride(1) != 1 or logits.dtype is not layout.dtype:
        logits = logits.to(layout.dtype, copy=True, memory_format=torch.contiguous_format)
        held.append(logits)
    return logits.data_ptr(), logits.stride(0)
