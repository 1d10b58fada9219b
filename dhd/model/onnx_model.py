"""An exported `model.onnx` behind the interface of a `Model`. Imports no torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

import dhd_export
from dhd.data import ImageSet
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.predictions import Classifier
from dhd.progress import track


@contextmanager
def export_errors() -> Iterator[None]:
    """Raise `dhd_export`'s errors as ours, so that users catch one kind."""
    try:
        yield
    except dhd_export.ExportError as error:
        raise DhdError(str(error)) from error


class OnnxModel(Classifier):
    """Runs in ONNX Runtime."""

    def __init__(self, path: StrPath, device: str = "auto") -> None:
        self._path = path
        self._open(device)

    def _open(self, device: str) -> None:
        with export_errors():
            self._predictor = dhd_export.Predictor(self._path, device)
        self._device = device
        self.classes = self._predictor.classes

    def _classify(self, images: ImageSet, device: str) -> tuple[np.ndarray, np.ndarray]:
        if device != self._device:
            self._open(device)
        with export_errors():
            outputs = self._predictor.predict(map(images.read, track(range(len(images)), "Reading images")))
        return outputs.probabilities, outputs.drift
