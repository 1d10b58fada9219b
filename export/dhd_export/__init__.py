"""Checked exports to ONNX, TorchScript and `.pt2`, and an ONNX Runtime predictor that needs no torch."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from dhd_export.errors import ExportError

if TYPE_CHECKING:
    from dhd_export.exporting import Exported, export
    from dhd_export.int8_report import Int8Report
    from dhd_export.predictor import Outputs, Predictor

# ONNX Runtime reports to Microsoft unless this is set before it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["ExportError", "Exported", "Int8Report", "Outputs", "Predictor", "export"]

_HOMES = {
    "Exported": "exporting",
    "export": "exporting",
    "Int8Report": "int8_report",
    "Outputs": "predictor",
    "Predictor": "predictor",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
