"""Adapt an image classifier to unlabelled data after the source data is gone, without forgetting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.data import Files
    from dhd.diagnostics.alarm import Drift
    from dhd.diagnostics.metrics import Evaluation
    from dhd.diagnostics.verdict import Verdict
    from dhd.model.file import load
    from dhd.model.model import Model
    from dhd.model.predictions import Predictions
    from dhd.workflows.adapt import adapt
    from dhd.workflows.attach import attach
    from dhd.workflows.compare import Comparison, compare
    from dhd.workflows.export import export
    from dhd.workflows.stream import Stream
    from dhd.workflows.theory import Theory, theory
    from dhd.workflows.train import train

__all__ = [
    "Comparison",
    "DhdError",
    "Drift",
    "Evaluation",
    "Files",
    "Model",
    "Predictions",
    "Stream",
    "Theory",
    "Verdict",
    "adapt",
    "attach",
    "compare",
    "export",
    "load",
    "theory",
    "train",
]

# Each name is imported on first use, so that `dhd --help` and ONNX prediction never wait for torch.
_HOMES = {
    "Comparison": "workflows.compare",
    "Drift": "diagnostics.alarm",
    "Evaluation": "diagnostics.metrics",
    "Files": "data",
    "Model": "model.model",
    "Predictions": "model.predictions",
    "Stream": "workflows.stream",
    "Theory": "workflows.theory",
    "Verdict": "diagnostics.verdict",
    "adapt": "workflows.adapt",
    "attach": "workflows.attach",
    "compare": "workflows.compare",
    "export": "workflows.export",
    "load": "model.file",
    "theory": "workflows.theory",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dhd' has no attribute {name!r}")
    return getattr(import_module(f"dhd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
