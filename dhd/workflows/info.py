"""What is installed, and whether its kernels work here."""

import platform
from importlib.metadata import version
from typing import Any

import onnxruntime
import torch

import dhd_kernels
from dhd.data.cache import cache_folder


def describe_installation() -> dict[str, Any]:
    """Versions, the compiled back ends, and each one's check against the reference, as JSON values."""
    return {
        "versions": {
            "dhd": version("dhd-adapt"),
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            "onnxruntime": onnxruntime.__version__,
        },
        "backends": dhd_kernels.backends(),
        "checks": dhd_kernels.check_backends(),
        "threads": torch.get_num_threads(),
        "cache": str(cache_folder()),
    }
