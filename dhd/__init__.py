"""Adapt an image classifier to unlabelled data after the source data is gone, without forgetting."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dhd.errors import DhdError as DhdError

if TYPE_CHECKING:
    from dhd.comparing.bounds import Theory as Theory
    from dhd.comparing.table import Comparison as Comparison
    from dhd.data import Files as Files
    from dhd.drift.alarm import Drift as Drift
    from dhd.judging.verdict import Verdict as Verdict
    from dhd.model.batch_predictor import BatchPredictor as BatchPredictor
    from dhd.model.loading import load as load
    from dhd.model.model import Model as Model
    from dhd.model.predictions import Predictions as Predictions
    from dhd.scores.distillation import Distillation as Distillation
    from dhd.scores.metrics import Evaluation as Evaluation
    from dhd.workflows.adapt import adapt as adapt
    from dhd.workflows.attach import attach as attach
    from dhd.workflows.calibrate import calibrate as calibrate
    from dhd.workflows.compare import compare as compare
    from dhd.workflows.distil import distil as distil
    from dhd.workflows.drift import drift as drift
    from dhd.workflows.evaluate import evaluate as evaluate
    from dhd.workflows.export import export as export
    from dhd.workflows.info import info as info
    from dhd.workflows.label import label as label
    from dhd.workflows.predict import predict as predict
    from dhd.workflows.stream import Stream as Stream
    from dhd.workflows.suggest import suggest as suggest
    from dhd.workflows.theory import theory as theory
    from dhd.workflows.train import train as train

# Each name is imported on first use, so that `dhd --help` and ONNX prediction never wait for torch.
_HOMES = {
    "BatchPredictor": "model.batch_predictor",
    "Comparison": "comparing.table",
    "Distillation": "scores.distillation",
    "Drift": "drift.alarm",
    "Evaluation": "scores.metrics",
    "Files": "data",
    "Model": "model.model",
    "Predictions": "model.predictions",
    "Stream": "workflows.stream",
    "Theory": "comparing.bounds",
    "Verdict": "judging.verdict",
    "adapt": "workflows.adapt",
    "attach": "workflows.attach",
    "calibrate": "workflows.calibrate",
    "compare": "workflows.compare",
    "distil": "workflows.distil",
    "drift": "workflows.drift",
    "evaluate": "workflows.evaluate",
    "export": "workflows.export",
    "info": "workflows.info",
    "label": "workflows.label",
    "load": "model.loading",
    "predict": "workflows.predict",
    "suggest": "workflows.suggest",
    "theory": "workflows.theory",
    "train": "workflows.train",
}
__all__ = sorted(["DhdError", *_HOMES])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'dhd' has no attribute {name!r}")
    return getattr(import_module(f"dhd.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
