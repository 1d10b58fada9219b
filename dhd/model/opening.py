"""A classifier from either kind of file. Only a `.dhd` file imports torch."""

import os
from pathlib import Path

from dhd.errors import DhdError
from dhd.files import StrPath, check_local
from dhd.model.predictions import Classifier


def as_classifier(model: Classifier | StrPath, device: str) -> Classifier:
    """`model` itself, or the one in that `.dhd` or `.onnx` file."""
    if isinstance(model, Classifier):
        return model
    if not isinstance(model, str | os.PathLike):
        raise DhdError(f"A model is a Model, or the path of a .dhd or an .onnx file, not {type(model).__name__}.")
    check_local(model, "A model")
    if Path(model).suffix.lower() == ".onnx":
        from dhd.model.onnx_model import OnnxModel

        return OnnxModel(model, device)
    from dhd.model.loading import load

    return load(model)
