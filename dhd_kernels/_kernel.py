"""One op's compiled forward and backward: the checks, buffers and addresses that every kernel needs.

Every kernel takes the same arguments, and ignores those that it has no use for:
`task, head, prior, num_source, gamma, constant`. The constant is the op's eps, rho or threshold.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dhd_kernels._backend import DTYPES, Launcher

# Class indices are saved as floats, and row indices are 32-bit.
MAX_CLASSES = 2**24
MAX_ROWS = 2**30
_ABSENT = (0, 0)

Shapes = tuple[tuple[int, ...], ...]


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

    def check(self, task: Tensor | None, head: Tensor, prior: Tensor | None, num_source: int) -> None:
        """Raise unless the kernel can safely run on these arguments."""
        dtype, shape = head.dtype, head.shape
        if dtype not in DTYPES:
            raise TypeError(self._about(self.head_name, f"must be a 16, 32 or 64-bit float, not {dtype}"))
        if self.one_logit_per_row:
            if len(shape) != 1 and shape[1:] != (1,):
                raise ValueError(
                    self._about(self.head_name, f"must be [rows] or [rows, 1], not {list(shape)}")
                )
        elif len(shape) != 2 or shape[1] < 2 or shape[1] > MAX_CLASSES:
            expected = f"must be [rows, classes] with 2 to {MAX_CLASSES} classes, not {list(shape)}"
            raise ValueError(self._about(self.head_name, expected))
        if shape[0] > MAX_ROWS:
            raise ValueError(self._about(self.head_name, f"has more than {MAX_ROWS} rows"))
        if num_source < 0 or num_source > shape[0]:
            raise ValueError(self._about("num_source", f"must be from 0 to {shape[0]}, not {num_source}"))
        if self.task_name is not None:
            self._check_matches(self.task_name, task, head)
        if prior is not None:
            self._check_matches("prior", prior, head)

    def _check_matches(self, name: str, other: Tensor | None, head: Tensor) -> None:
        if not isinstance(other, Tensor):
            raise TypeError(self._about(name, f"must be a tensor, not {type(other).__name__}"))
        if other.shape != head.shape:
            raise ValueError(
                self._about(name, f"is {list(other.shape)} but {self.head_name} is {list(head.shape)}")
            )
        if other.device != head.device:
            raise ValueError(
                self._about(name, f"is on {other.device} but {self.head_name} is on {head.device}")
            )
        # Autocast mixes half and single precision, so that is allowed.
        if other.dtype is not head.dtype and (
            other.dtype not in DTYPES or torch.float64 in (other.dtype, head.dtype)
        ):
            raise TypeError(self._about(name, f"is {other.dtype} but {self.head_name} is {head.dtype}"))

    def _about(self, argument: str, complaint: str) -> str:
        return f"{self.name}: {argument} {complaint}"

    def _size(self, head: Tensor) -> tuple[int, ...]:
        return (head.shape[0], 1) if self.one_logit_per_row else head.shape

    def allocate(self, head: Tensor) -> list[Tensor]:
        """Empty outputs, followed by room for the values that backward needs."""
        rows, classes = self._size(head)
        dtype, device = torch.float64 if head.dtype is torch.float64 else torch.float32, head.device
        shapes = (*self.output_shapes(rows, classes), (self.saved_per_row, rows))
        # Passing the size by name spares torch a failed overload, a third of the call.
        return [torch.empty(size=shape, dtype=dtype, device=device) for shape in shapes]

    def forward(
        self,
        launch: Launcher,
        task: Tensor | None,
        head: Tensor,
        prior: Tensor | None,
        num_source: int,
        gamma: float,
        constant: float,
    ) -> list[Tensor]:
        """The tensors of `allocate`, filled in."""
        results = self.allocate(head)
        dtype = head.dtype
        if (task is not None and task.dtype is not dtype) or (prior is not None and prior.dtype is not dtype):
            dtype = torch.float32
        rows, classes = self._size(head)
        workspace, workspace_rows = None, 0
        if self.workspace_rows is not None:
            workspace_rows = self.workspace_rows(rows)
            workspace = results[0].new_empty(workspace_rows, classes)
        copies: list[Tensor] = []
        launch(
            self.name, False, DTYPES[dtype], rows, classes,
            self._locate(task, dtype, copies),
            self._locate(head, dtype, copies),
            self._locate(prior, dtype, copies),
            num_source, gamma, constant,
            results[-1].data_ptr(), results[0].data_ptr(), results[-2].data_ptr(),
            0, 0, _address(workspace), workspace_rows,
        )  # fmt: skip
        return results

    def backward(
        self,
        launch: Launcher,
        grads: Sequence[Tensor],
        saved: Tensor,
        head: Tensor,
        prior: Tensor | None,
        num_source: int,
        gamma: float,
        constant: float,
        for_head: bool,
        for_prior: bool,
    ) -> tuple[Tensor | None, Tensor | None]:
        """The gradients of `head` and `prior` where asked for, in float32 if their dtypes differ."""
        shape, device = head.shape, head.device
        dtype = head.dtype if prior is None or prior.dtype is head.dtype else torch.float32
        grad_head = torch.empty(size=shape, dtype=dtype, device=device) if for_head else None
        grad_prior = torch.empty(size=shape, dtype=dtype, device=device) if for_prior else None
        saved, first, last = saved.contiguous(), grads[0].contiguous(), grads[-1].contiguous()
        copies: list[Tensor] = []
        launch(
            self.name, True, DTYPES[dtype], *self._size(head),
            _ABSENT, self._locate(head, dtype, copies), self._locate(prior, dtype, copies),
            num_source, gamma, constant,
            saved.data_ptr(), first.data_ptr(), last.data_ptr(),
            _address(grad_head), _address(grad_prior), 0, 0,
        )  # fmt: skip
        return grad_head, grad_prior

    def _locate(self, logits: Tensor | None, dtype: torch.dtype, copies: list[Tensor]) -> tuple[int, int]:
        """The address and row stride of `logits`, or of a copy that `copies` keeps alive for the launch."""
        if logits is None:
            return _ABSENT
        strides = logits.stride()
        if strides[0 if self.one_logit_per_row else 1] != 1 or logits.dtype is not dtype or logits.is_neg():
            logits = torch.empty(logits.shape, dtype=dtype, device=logits.device).copy_(logits)
            copies.append(logits)
            strides = logits.stride()
        address = logits.data_ptr()
        if not address and logits.numel():
            raise ValueError(f"{self.name}: an argument's storage has been freed")
        return address, strides[0]


def _address(buffer: Tensor | None) -> int:
    return 0 if buffer is None else buffer.data_ptr()
