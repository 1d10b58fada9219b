"""Score a model on labelled images, and show what it gets wrong. An ONNX file needs no torch."""

from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.data.sets.sites import Divider, open_labelled_sites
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
    by: str | None = None,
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
        by: A column of the data, or "folder". The result's `by` then has the scores of each camera or site.
        independent: The images are separate items, however alike. Otherwise the intervals count near copies as one.
        report: An HTML file to write, with the scores and the mistakes. Those of a `.dhd` model have heatmaps.
        thumbnails: Whether that page may show images.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_paths(model=model, data=[data, against], files=[report])
    classifier, other = as_classifier(model, device), None if against is None else as_classifier(against, device)
    sites = {}
    if by is not None:
        divider, data = Divider(data, by), open_labelled_sites(data, classifier.conversion, classifier.classes)
        sites = divider.sites(data.images, data.labels)
    scores, images = classifier._evaluate(data, other, independent, device, precision, sites)
    if report is not None:
        report_evaluation(report, classifier, other, scores, Album(images, thumbnails, classifier))
    return scores
