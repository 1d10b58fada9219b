"""ONNX Runtime sessions on the device that was asked for."""

import ctypes
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import onnxruntime

from dhd_export.errors import ExportError
from dhd_export.quiet import quiet

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_LOG_WARNINGS, _LOG_FATAL_ONLY = 2, 4
_OVERWRITTEN = (
    "The package onnxruntime has overwritten onnxruntime-gpu, so the GPU is idle. "
    "Uninstall both, and install onnxruntime-gpu again."
)
# The numbers of three fields in onnx.proto, and protobuf's type for them.
_GRAPH, _OUTPUT, _NAME, _WITH_LENGTH = 7, 12, 1, 2


def open_session(path: Path, device: str, threads: int = 0, inner: Sequence[str] = ()) -> onnxruntime.InferenceSession:
    """A session on `auto`, `cpu`, `cuda` or `cuda:N`. Only `auto` falls back to the CPU. 0 `threads` is one a core.

    The tensors that `inner` names become its last outputs.
    """
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise ExportError(f"{path} cannot run on the device {device!r}. Choose auto, cpu, cuda or cuda:N.")
    if not isinstance(threads, int) or threads < 0:
        raise ExportError(f"{path} cannot run on {threads!r} threads. Give a whole number, or 0 for one a core.")
    if not path.is_file():
        raise ExportError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if device != "cpu" and (session := _cuda_session(path, int(match[1] or 0), threads, inner)) is not None:
        return session
    try:
        session = _session(path, [CPU], threads, inner)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = str(error).strip().splitlines()[0].rpartition("failed:")[2].strip()
        raise ExportError(f"{path} is not an ONNX file that ONNX Runtime can load: {reason}") from None
    if device.startswith("cuda"):
        raise ExportError(
            f"{path} cannot run on {device}: ONNX Runtime's CUDA provider did not load. It needs that GPU, "
            "its driver, onnxruntime-gpu, and the CUDA and cuDNN versions which that was built for."
        )
    return session


def _session(path: Path, providers: list[Any], threads: int, inner: Sequence[str]) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_FATAL_ONLY
    options.intra_op_num_threads = threads
    model = b"".join([path.read_bytes(), *map(_as_output, inner)]) if inner else path
    # Its own fallback prints on standard output, and can move to the CPU in the middle of a run.
    session = onnxruntime.InferenceSession(model, options, providers=providers, enable_fallback=0)
    session.disable_fallback()
    return session


def _as_output(name: str) -> bytes:
    """A model that has only `graph.output[0].name`. Protobuf merges it into one that it follows, with no `onnx`."""
    message = name.encode()
    for field in _NAME, _OUTPUT, _GRAPH:
        message = bytes([field << 3 | _WITH_LENGTH, len(message)]) + message  # One byte holds a length under 128.
    return message


def _cuda_session(path: Path, index: int, threads: int, inner: Sequence[str]) -> onnxruntime.InferenceSession | None:
    if not _has_driver():
        return None
    if CUDA not in onnxruntime.get_available_providers():
        if any(distributions(name="onnxruntime-gpu")):
            warnings.warn(_OVERWRITTEN, stacklevel=1)
        return None
    onnxruntime.set_default_logger_severity(_LOG_FATAL_ONLY)
    try:
        with quiet():
            if hasattr(onnxruntime, "preload_dlls"):
                onnxruntime.preload_dlls()  # Finds the CUDA and cuDNN that pip installed beside torch.
            # TF32 keeps three digits, which would spend the whole tolerance that the export was held to.
            session = _session(path, [(CUDA, {"device_id": index, "use_tf32": 0}), CPU], threads, inner)
    except Exception:
        return None
    finally:
        onnxruntime.set_default_logger_severity(_LOG_WARNINGS)
    # CUDA is listed as available wherever it was compiled in. Only the session knows whether it loaded.
    return session if CUDA in session.get_providers() else None


def _has_driver() -> bool:
    """A quick test that spares machines with no GPU from loading CUDA's libraries."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
