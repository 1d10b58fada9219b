"""Score a model on labelled images, and show what it gets wrong. An ONNX file needs no torch."""

from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.files import StrPath
from dhd.model.opening import as_classifier
from dhd.model.predictions import Classifier
from dhd.report.pages.evaluation import report_evaluation
from dhd.report.parts.thumbnails import Album
from dhd.scores.metrics import Evaluation


def evaluate(
    model: Classifier | StrPath,
    data: Data,
    *,
    against: Classifier | StrPath | None = None,
    independent: bool = False,
    report: StrPath | None = None,
    thumbnails: bool = True,
    device: str = "auto",
    precision: str = "auto",
) -> Evaluation:
    """Return the scores of `model` on labelled `data`, with its confusion matrix and its mistakes.

    If some of the images have taught the model, a warning says so, and `untaught` has the scores on the others.

    Args:
        model: A `Model`, or the path of a `.dhd` or an `.onnx` file.
        data: Labelled images, whose classes are matched by name.
        against: Another model, to compare with on the same images.
        independent: The images are separate items, however alike. Otherwise the intervals count near copies as one.
        report: An HTML file to write, with the scores and the pictures of mistakes.
        thumbnails: Whether that page may show images.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_paths(model=model, data=[data, against], files=[report])
    classifier, other = as_classifier(model, device), None if against is None else as_classifier(against, device)
    scores, images = classifier._evaluate(data, other, independent, device, precision)
    if report is not None:
        report_evaluation(report, classifier, other, scores, Album(images, thumbnails))
    return scores
