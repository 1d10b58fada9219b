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


def is_for_serving() -> bool:
    """Whether this is the small install, which has no torch and no kernels."""
    return version("dhd-adapt").endswith("+serving")


def describe_installation() -> dict[str, Any]:
    """Versions, the compiled back ends, and each one's check against the reference, as JSON values."""
    from dhd.data.cache import cache_folder
    from dhd_export.sessions import onnxruntime

    versions = {"dhd": version("dhd-adapt"), "python": platform.python_version()}
    facts = {"versions": versions, "cache": str(cache_folder())}
    if is_for_serving():
        versions["onnxruntime"] = onnxruntime.__version__
        backends = {"cpu": {"instruction_set": "not built", "openmp": False}, "cuda": {"built": False}}
        return facts | {"backends": backends, "checks": {}, "threads": None}
    import torch

    import dhd_kernels

    versions |= {"torch": str(torch.__version__), "onnxruntime": onnxruntime.__version__}
    checks = dhd_kernels.check_backends()
    return facts | {"backends": dhd_kernels.backends(), "checks": checks, "threads": torch.get_num_threads()}
