"""Adapt an image classifier to unlabelled data after the source data is gone, without forgetting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.data import Files
    from dhd.diagnostics.metrics import Evaluation
    from dhd.diagnostics.verdict import Verdict
    from dhd.model.file import load
    from dhd.model.model import Model
    from dhd.model.predictions import Predictions
    from dhd.workflows.adapt import adapt
    from dhd.workflows.attach import attach
    from dhd.workflows.export import export
    from dhd.workflows.train import train

__all__ = [
    "DhdError",
    "Evaluation",
    "Files",
    "Model",
    "Predictions",
    "Verdict",
    "adapt",
    "attach",
    "export",
    "load",
    "train",
]

# Each name is imported on first use, so that `dhd --help` and ONNX prediction never wait for torch.
_HOMES = {
    "Evaluation": "diagnostics.metrics",
    "Files": "data",
    "Model": "model.model",
    "Predictions": "model.predictions",
    "Verdict": "diagnostics.verdict",
    "adapt": "workflows.adapt",
    "attach": "workflows.attach",
    "export": "workflows.export",
    "load": "model.file",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dhd' has no attribute {name!r}")
    return getattr(import_module(f"dhd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
