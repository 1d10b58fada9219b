"""The compiled extensions, and which of them serves a device."""

import importlib
import importlib.util
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch  # Before the extension, which then shares torch's OpenMP runtime.

Launcher = Callable[..., None]

# In the order of Dtype in csrc/common/call.h.
DTYPES = {torch.float32: 0, torch.float64: 1, torch.bfloat16: 2, torch.float16: 3}
INSTRUCTION_SET_VARIABLE = "DHD_CPU_ISA"


def _load_cpu() -> Any:
    try:
        extension = importlib.import_module("dhd_kernels._cpu")
    except ImportError as error:
        raise ImportError(
            f"The compiled extension dhd_kernels._cpu did not load ({error}). Build it by running "
            "`pip install -e .` in the source tree, with GCC or Clang installed."
        ) from error
    if forced := os.environ.get(INSTRUCTION_SET_VARIABLE):
        try:
            extension.use_instruction_set(forced)
        except ValueError as error:
            raise ImportError(f"{INSTRUCTION_SET_VARIABLE}: {error}") from None
    return extension


cpu = _load_cpu()
# Loaded on first use: a process that stays on the CPU never maps the CUDA runtime.
CUDA_IS_BUILT = importlib.util.find_spec("dhd_kernels._cuda") is not None
# ROCm also calls its devices "cuda".
DEVICE_TYPES = ("cpu", "cuda") if CUDA_IS_BUILT and torch.version.hip is None else ("cpu",)


def load_cuda() -> Any:
    """The CUDA extension."""
    return importlib.import_module("dhd_kernels._cuda")


def _launch_on_cpu(*call: Any) -> None:
    cpu.loss(torch.get_num_threads(), *call)


def _launch_on_gpu(extension: Any, index: int, *call: Any) -> None:
    # What current_stream().cuda_stream returns, without building a Stream; Triton's launcher does the same.
    place = (index, torch._C._cuda_getCurrentRawStream(index))
    if index == torch.cuda.current_device():
        extension.loss(place, *call)
    else:
        with torch.cuda.device(index):
            extension.loss(place, *call)


_launchers: dict[torch.device, Launcher | None] = {torch.device("cpu"): _launch_on_cpu}


def launcher_for(device: torch.device) -> Launcher | None:
    """The function that runs a kernel on `device`, or None if no built back end can."""
    if device not in _launchers:
        launcher = None
        if device.type == "cuda" and "cuda" in DEVICE_TYPES:
            with torch.cuda.device(device):
                if load_cuda().supports(device.index):
                    launcher = partial(_launch_on_gpu, load_cuda(), device.index)
        _launchers[device] = launcher
    return _launchers[device]
