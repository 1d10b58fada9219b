"""Builds of the kernel sources under AddressSanitizer and UBSan, which stand in for the CPU extension."""

import ctypes
import os
import subprocess
from ctypes import c_bool, c_char_p, c_double, c_int, c_int64, c_void_p
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parents[2]
COMPILER = os.environ.get("CXX", "g++")
# Names the folder of libraries in the child pytest that runs on them.
FOLDER_VARIABLE = "DHD_TEST_LIBRARIES"
IS_SANITIZED = FOLDER_VARIABLE in os.environ

_AVX2 = ["-mavx2", "-mfma", "-mf16c"]
CPU_FLAGS = {
    "baseline": ["-DDHD_VECTOR_BYTES=16"],
    "avx2": ["-DDHD_VECTOR_BYTES=32", *_AVX2],
    "avx512": ["-DDHD_VECTOR_BYTES=64", *_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl"],
    # AVX-512's width in instructions that any processor has.
    "sixteen_lanes": ["-DDHD_VECTOR_BYTES=64", "-Wno-psabi"],
}


def build(name, folder):
    """Compile `folder/name.so`: the CUDA source on the shim for "shim", and otherwise the CPU source."""
    if name == "shim":
        flags = ["-DDHD_TARGET=cuda", f"-I{HERE}", "-pthread"]
    else:
        flags = [f"-DDHD_TARGET={name}", "-fopenmp", *CPU_FLAGS[name]]
    sanitizers = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    command = [COMPILER, "-std=c++17", "-O0", "-shared", "-fPIC", f"-I{ROOT / 'csrc'}", *sanitizers, *flags]
    subprocess.run([*command, HERE / "entry.cpp", "-o", folder / f"{name}.so"], check=True)


class _Matrix(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("stride", c_int64))


def launcher(path):
    """The library's entry point, as a back end's launcher."""
    run_loss = ctypes.CDLL(str(path)).run_loss
    run_loss.restype = c_bool
    run_loss.argtypes = (
        *(c_char_p, c_bool, c_int, c_int, c_int, _Matrix, _Matrix, _Matrix, c_int, c_double, c_double),
        *[c_void_p] * 6,
        c_int,
    )

    def run(_place, op, *call):
        assert run_loss(op.encode(), *(_Matrix(*item) if isinstance(item, tuple) else item for item in call))

    return run, lambda: 0
