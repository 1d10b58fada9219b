"""What a file holds, or what is installed and whether its kernels work here."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

from dhd.files import StrPath


def info(model: StrPath | None = None) -> dict[str, Any]:
    """What a `.dhd` or an exported `.onnx` file says about itself, or without one the installation, as JSON values.

    An `.onnx` file is read without torch.
    """
    if model is None:
        return describe_installation()
    if Path(model).suffix.lower() == ".onnx":
        from dhd.model.onnx_model import OnnxModel

        return OnnxModel(model, "cpu").info()
    from dhd.model.file.contents import describe_file

    return describe_file(model)


def describe_installation() -> dict[str, Any]:
    """Versions, the compiled back ends, and each one's check against the reference, as JSON values."""
    import onnxruntime
    import torch

    import dhd_kernels
    from dhd.data.cache import cache_folder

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
