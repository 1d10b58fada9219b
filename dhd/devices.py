"""Choosing a device, and computing on it without disturbing the caller's settings or random numbers."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

import torch
from torch import Tensor, backends

from dhd.errors import DhdError, check_range

_CPU = torch.device("cpu")
# torch has one generator, and one set of arithmetic settings, for all threads.
_GENERATOR_LOCK, _ARITHMETIC_LOCK = threading.RLock(), threading.Lock()
_exact_blocks, _callers_arithmetic = 0, ExitStack()


def resolve_device(name: str | torch.device) -> torch.device:
    """The device of that name, which has to work. For "auto", a GPU where there is one that works."""
    if name == "auto":
        return _automatic_device()
    if cause := _fault_of(name):
        raise DhdError(f"The device {name!r} cannot be used: {cause}")
    return torch.device(name)


@cache
def _automatic_device() -> torch.device:
    if not torch.cuda.is_available():
        return _CPU
    # Of a card that it was not built for, torch would warn as well.
    with warnings.catch_warnings(action="ignore"):
        cause = _fault_of("cuda")
    if cause:
        warnings.warn(f"The GPU cannot be used, so the CPU does the work: {cause}", stacklevel=1)
    return _CPU if cause else torch.device("cuda")


def _fault_of(name: str | torch.device) -> str | None:
    """Why a kernel does not run there. Zeros would show nothing, since CUDA makes them without one."""
    try:
        torch.ones(1, device=name).add(1).item()
    except (RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError) as error:
        return (str(error).strip() or repr(error)).splitlines()[0].split(". ")[0]
    return None


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor` on `device`, without waiting where that is safe.

    CUDA has taken its own copy when the call returns. Apple's MPS reads later, when a temporary may be gone.
    """
    return tensor.to(device, non_blocking=device.type == "cuda")


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Keep a GPU from rounding float32 to TF32's ten bits. The caller's settings return when the last block ends."""
    global _exact_blocks
    if device.type == "cpu":
        yield
        return
    try:
        with _ARITHMETIC_LOCK:
            _exact_blocks += 1
            if _exact_blocks == 1:
                _forbid_tf32(_callers_arithmetic)
        yield
    finally:
        with _ARITHMETIC_LOCK:
            _exact_blocks -= 1
            if not _exact_blocks:
                _callers_arithmetic.close()


def _forbid_tf32(undo: ExitStack) -> None:
    settings: Any = backends
    operations = settings.cudnn.conv, settings.cudnn.rnn, settings.cuda.matmul, settings.mkldnn.matmul
    for operation in operations:
        undo.callback(setattr, operation, "fp32_precision", operation.fp32_precision)
    # torch's two older switches follow, because reading one raises an error while it disagrees with the newer.
    with suppress(RuntimeError):
        undo.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        backends.cudnn.allow_tf32 = False
    with suppress(RuntimeError):
        undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("highest")
    for operation in operations:
        operation.fp32_precision = "ieee"


@contextmanager
def private_draws(device: torch.device = _CPU) -> Iterator[None]:
    """Put the generators of the CPU and `device` back after the block. Such blocks in other threads wait for it."""
    with _GENERATOR_LOCK:
        state = random_state(device)
        try:
            yield
        finally:
            set_random_state(state, device)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """A block that repeats: seeded, in exact float32, and recording gradients whatever mode the caller is in."""
    check_range("seed", seed, 0, 2**63 - 1)
    with private_draws(device), exact_float32(device), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        if device.type != "cpu":
            with torch.accelerator.device_index(device.index):
                torch.get_device_module(device).manual_seed(seed)
        yield


def random_state(device: torch.device) -> list[Tensor]:
    """The state of the generators that a run on `device` draws from."""
    own = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *own]


def set_random_state(state: list[Tensor], device: torch.device) -> None:
    """Go on from `random_state`. If that was on another kind of device, only the CPU's generator goes on."""
    torch.set_rng_state(state[0])
    if device.type != "cpu" and len(state) > 1 and state[1].shape == random_state(device)[1].shape:
        torch.get_device_module(device).set_rng_state(state[1], device)
