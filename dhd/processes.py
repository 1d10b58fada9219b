"""The processes that share a run under `torchrun` or `accelerate launch`. With one, none of this does anything."""

import os
import warnings
from collections.abc import Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

Value = TypeVar("Value")


def join(device: torch.device) -> torch.device:
    """Meet the launcher's other processes, and return this one's own device of that kind."""
    if "LOCAL_RANK" not in os.environ:
        return device
    from accelerate import PartialState

    own = PartialState(cpu=device.type == "cpu").device
    return device if device.type == "cpu" else own


def count() -> int:
    """How many processes there are."""
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    """This process's number. Number 0 writes every file."""
    return distributed.get_rank() if count() > 1 else 0


def shared(module: nn.Module) -> nn.Module:
    """`module` with its gradients averaged over the processes."""
    if count() == 1:
        return module  # An Accelerator would fix the precision of any that the caller makes later.
    from accelerate import Accelerator, DistributedDataParallelKwargs

    # An update may leave weights out. Buffers are shared at pauses, since a method's can be as long as the target.
    sharing = DistributedDataParallelKwargs(find_unused_parameters=True, broadcast_buffers=False)
    # accelerate fixes its device and precision once per process, so each run sets its own. The optimiser is left
    # unwrapped: that would only add a loss scaler, which bfloat16 does not need.
    with warnings.catch_warnings():
        # accelerate passes that argument whatever its value, and no user can act on the warning.
        warnings.filterwarnings("ignore", ".*broadcast_buffers. is deprecated")
        return Accelerator(device_placement=False, mixed_precision="no", kwargs_handlers=[sharing]).prepare(module)


def share_of(total: int) -> int:
    """Each process's part of a batch, rounded up so that all parts are equal and their means average exactly."""
    return -(-total // count())


def gather(rows: Tensor) -> Tensor:
    """Every process's `rows`, one after another. Gradients flow back to their owners."""
    return rows if count() == 1 else _Gather.apply(rows)


def collect(value: Value) -> list[Value]:
    """Every process's `value`, of any size."""
    values = [value] * count()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


@torch.no_grad()
def follow_first(tensors: Iterable[Tensor]) -> None:
    """Overwrite `tensors` with the first process's."""
    for tensor in tensors if count() > 1 else ():
        distributed.broadcast(tensor, 0)


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor) -> Tensor:
        parts = [rows.new_empty(rows.shape) for _ in range(count())]
        distributed.all_gather(parts, rows.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        # A sum, because DistributedDataParallel goes on to average the weights' gradients.
        total = gradient.clone(memory_format=torch.contiguous_format)
        distributed.all_reduce(total)
        return total.tensor_split(count())[rank()]
