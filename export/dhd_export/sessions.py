"""ONNX Runtime sessions on the device that was asked for."""

import ctypes
import re
import sys
from pathlib import Path
from typing import Any

import onnxruntime

from dhd_export.errors import ExportError
from dhd_export.quiet import quiet

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
_LOG_WARNINGS, _LOG_FATAL_ONLY = 2, 4


def open_session(path: Path, device: str, threads: int = 0) -> onnxruntime.InferenceSession:
    """A session on `auto`, `cpu`, `cuda` or `cuda:N`. Only `auto` falls back to the CPU. 0 `threads` is one a core."""
    match = re.fullmatch(r"auto|cpu|cuda(?::(\d+))?", device)
    if match is None:
        raise ExportError(f"{path} cannot run on the device {device!r}. Choose auto, cpu, cuda or cuda:N.")
    if not isinstance(threads, int) or threads < 0:
        raise ExportError(f"{path} cannot run on {threads!r} threads. Give a whole number, or 0 for one a core.")
    if not path.is_file():
        raise ExportError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    if device != "cpu" and (session := _cuda_session(path, int(match[1] or 0), threads)) is not None:
        return session
    try:
        session = _session(path, [CPU], threads)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        reason = str(error).strip().splitlines()[0].rpartition("failed:")[2].strip()
        raise ExportError(f"{path} is not an ONNX file that ONNX Runtime can load: {reason}") from None
    if device.startswith("cuda"):
        raise ExportError(
            f"{path} cannot run on {device}: ONNX Runtime's CUDA provider did not load. It needs that GPU, "
            "its driver, onnxruntime-gpu, and the CUDA and cuDNN versions which that was built for."
        )
    return session


def _session(path: Path, providers: list[Any], threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_FATAL_ONLY
    options.intra_op_num_threads = threads
    # Its own fallback prints on standard output, and can move to the CPU in the middle of a run.
    session = onnxruntime.InferenceSession(path, options, providers=providers, enable_fallback=0)
    session.disable_fallback()
    return session


def _cuda_session(path: Path, index: int, threads: int) -> onnxruntime.InferenceSession | None:
    if CUDA not in onnxruntime.get_available_providers() or not _has_driver():
        return None
    onnxruntime.set_default_logger_severity(_LOG_FATAL_ONLY)
    try:
        with quiet():
            if hasattr(onnxruntime, "preload_dlls"):
                onnxruntime.preload_dlls()  # Finds the CUDA and cuDNN that pip installed beside torch.
            # TF32 keeps three digits, which would spend the whole tolerance that the export was held to.
            session = _session(path, [(CUDA, {"device_id": index, "use_tf32": 0}), CPU], threads)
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
