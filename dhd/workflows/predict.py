"""Classify images. An ONNX file needs no torch."""

from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.files import StrPath
from dhd.model.opening import as_classifier
from dhd.model.predictions import Classifier, Predictions


def predict(
    model: Classifier | StrPath,
    data: Data,
    *,
    out: StrPath | None = None,
    probabilities: bool = False,
    device: str = "auto",
    precision: str = "auto",
) -> Predictions:
    """Return the predictions on `data` of a `Model`, or of a `.dhd` or an `.onnx` file.

    With `out` they are written as a CSV file too, which with `probabilities` has a column for each class.
    """
    check_paths(model=model, data=[data], files=[out])
    predictions = as_classifier(model, device).predict(data, device=device, precision=precision)
    if out is not None:
        predictions.to_csv(out, probabilities=probabilities)
    return predictions
