"""One op's compiled forward and backward: the checks, buffers and addresses that every kernel needs.

Every kernel takes the same arguments, and ignores those that it has no use for:
`task, head, prior, num_source, gamma, constant`. The constant is the op's eps, rho or threshold.

A small batch spends longer here than in C++, so this file makes as few calls as it can.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dhd_kernels._backend import DTYPES, Launcher

# Class indices are saved as floats, and row indices are 32-bit.
MAX_CLASSES = 2**24
MAX_ROWS = 2**30
_ABSENT = (0, 0)
_CONTIGUOUS = torch.contiguous_format

Shapes = tuple[tuple[int, ...], ...]
Scalars = tuple[int, float, float]
"""num_source, gamma, constant"""
Layout = tuple[int, int, torch.dtype, torch.device]
"""The rows, classes, dtype and device in which a kernel reads its logits."""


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
    workspace_rows: Callable[[int], int] | None = None
    """From the number of rows: how many rows of scratch space forward needs."""

    def check(self, task: Tensor | None, head: Tensor, prior: Tensor | None, num_source: int) -> Layout:
        """The arguments' layout. Raises unless the kernel can safely run on them."""
        dtype, shape, device = head.dtype, head.shape, head.device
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
        if num_source < 0 or num_source > rows:
            raise ValueError(self._about("num_source", f"must be from 0 to {rows}, not {num_source}"))
        for name, other in (self.task_name, task), (None if prior is None else "prior", prior):
            if name is not None and not (
                isinstance(other, Tensor) and other.dtype is dtype and other.shape == shape and other.device == device
            ):
                self._check_only_precision_differs(name, other, head)
                dtype = torch.float32
        return rows, classes, dtype, device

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

    def allocate(self, layout: Layout) -> list[Tensor]:
        """Empty outputs, followed by room for the values that backward needs."""
        rows, classes, dtype, device = layout
        if dtype is not torch.float64:
            dtype = torch.float32
        results = []
        for shape in (*self.output_shapes(rows, classes), (self.saved_per_row, rows)):
            # Passing the size by name spares torch a failed overload, a third of the call.
            results.append(torch.empty(size=shape, dtype=dtype, device=device))
        return results

    def forward(
        self,
        launcher: Launcher,
        layout: Layout,
        task: Tensor | None,
        head: Tensor,
        prior: Tensor | None,
        scalars: Scalars,
    ) -> list[Tensor]:
        """The tensors of `allocate`, filled in."""
        run, place = launcher
        rows, classes, dtype, _ = layout
        num_source, gamma, constant = scalars
        results = self.allocate(layout)
        held: list[Tensor] = []
        workspace = workspace_rows = 0
        if self.workspace_rows is not None:
            workspace_rows = self.workspace_rows(rows)
            held.append(results[0].new_empty(workspace_rows, classes))
            workspace = held[0].data_ptr()
        run(
            place(), self.name, False, DTYPES[dtype], rows, classes,
            _ABSENT if task is None else self._locate(task, dtype, held),
            self._locate(head, dtype, held),
            _ABSENT if prior is None else self._locate(prior, dtype, held),
            num_source, gamma, constant,
            results[-1].data_ptr(), results[0].data_ptr(), results[-2].data_ptr(),
            0, 0, workspace, workspace_rows,
        )  # fmt: skip
        return results

    def backward(
        self,
        launcher: Launcher,
        layout: Layout,
        grads: Sequence[Tensor],
        tensors: Sequence[Any],
        scalars: Scalars,
        wanted: Sequence[bool],
    ) -> tuple[Tensor | None, Tensor | None]:
        """The `wanted` gradients of head and prior, in the layout's dtype. `tensors` is saved, head, prior."""
        run, place = launcher
        rows, classes, dtype, _ = layout
        num_source, gamma, constant = scalars
        saved, head, prior = tensors
        grad_head = torch.empty_like(head, dtype=dtype, memory_format=_CONTIGUOUS) if wanted[0] else None
        grad_prior = torch.empty_like(head, dtype=dtype, memory_format=_CONTIGUOUS) if wanted[1] else None
        first, last = grads[0].contiguous(), grads[-1].contiguous()
        held: list[Tensor] = []
        run(
            place(), self.name, True, DTYPES[dtype], rows, classes,
            _ABSENT,
            self._locate(head, dtype, held),
            _ABSENT if prior is None else self._locate(prior, dtype, held),
            num_source, gamma, constant,
            saved.data_ptr(), first.data_ptr(), last.data_ptr(),
            0 if grad_head is None else grad_head.data_ptr(),
            0 if grad_prior is None else grad_prior.data_ptr(),
            0, 0,
        )  # fmt: skip
        return grad_head, grad_prior

    def _locate(self, logits: Tensor, dtype: torch.dtype, held: list[Tensor]) -> tuple[int, int]:
        """The address and row stride of `logits`, or of a copy that `held` keeps alive for the launch."""
        strides = logits.stride()
        if strides[0 if self.one_logit_per_row else 1] != 1 or logits.dtype is not dtype:
            logits = logits.to(dtype, copy=True, memory_format=_CONTIGUOUS)
            held.append(logits)
            strides = logits.stride()
        address = logits.data_ptr()
        if not address and logits.numel():
            raise ValueError(f"{self.name}: an argument's storage has been freed")
        return address, strides[0]
