"""Classify images. An ONNX file needs no torch."""

from itertools import tee

from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.files import StrPath
from dhd.model.opening import as_classifier
from dhd.model.passes import predicted
from dhd.model.prediction_rows import joined, write_file
from dhd.model.predictions import Classifier, Predictions
from dhd.report.parts.heat import HeatmapFolder


def predict(
    model: Classifier | StrPath,
    data: Data,
    *,
    out: StrPath | None = None,
    probabilities: bool = False,
    heatmaps: StrPath | None = None,
    ray: bool | str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Predictions:
    """Return the predictions on `data` of a `Model`, or of a `.dhd` or an `.onnx` file.

    Args:
        model: It is not changed.
        data: Images, whose labels are not read.
        out: A file to write them to as well: Parquet if it ends in `.parquet`, and else CSV.
        probabilities: Whether that has a column for each class.
        heatmaps: A folder in which to draw, for each image, the part that decided its class.
        ray: A Ray cluster's address, or True for the one that is connected or else a local one. A broken image is
            then a row with an error.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_paths(model=model, data=[data], files=[out], folders=[heatmaps])
    classifier = as_classifier(model, "cpu" if ray else device)
    draw = None if heatmaps is None else HeatmapFolder(heatmaps, classifier, data).write
    batches = predicted(classifier, data, device, precision, ray, draw)
    if out is None:
        return joined(list(batches))
    written, kept = tee(batches)
    write_file(out, written, probabilities)
    return joined(list(kept))
