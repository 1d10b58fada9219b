"""The compiled extensions, and which of them serves a device."""

import importlib
import importlib.util
import os
from collections.abc import Callable
from functools import partial
from typing import Any

import torch  # Before the extension, which then shares torch's OpenMP runtime.

Launcher = tuple[Callable[..., None], Callable[[], int]]
"""`run, place`: a kernel starts with `run(place(), *call)`. The place is a thread count or a CUDA stream."""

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


def _run_on_gpu(extension: Any, index: int, stream: int, *call: Any) -> None:
    if index == torch.cuda.current_device():
        extension.loss((index, stream), *call)
    else:
        with torch.cuda.device(index):
            extension.loss((index, stream), *call)


class _Launchers(dict[torch.device, Launcher | None]):
    def __missing__(self, device: torch.device) -> Launcher | None:
        launcher = None
        if device.type == "cuda" and "cuda" in DEVICE_TYPES:
            with torch.cuda.device(device):
                if load_cuda().supports(device.index):
                    # current_stream().cuda_stream without building a Stream, as in Triton's launcher.
                    stream = partial(torch._C._cuda_getCurrentRawStream, device.index)
                    launcher = (partial(_run_on_gpu, load_cuda(), device.index), stream)
        self[device] = launcher
        return launcher


launchers = _Launchers({torch.device("cpu"): (cpu.loss, torch.get_num_threads)})
"""Each device's launcher, or None if no built back end runs on it."""
