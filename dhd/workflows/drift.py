"""Watch a model in service: judge a batch, add it to a history, and show it. An ONNX file needs no torch."""

from dataclasses import replace

from dhd.data import Data
from dhd.data.sets.claims import check_paths
from dhd.data.sets.sites import Divider
from dhd.data.sets.spread import with_missing
from dhd.drift.alarm import Drift
from dhd.files import StrPath
from dhd.model.opening import as_classifier
from dhd.model.passes import answered
from dhd.model.predictions import Classifier
from dhd.report.pages.drift import report_drift
from dhd.report.parts.history import Batch, add_batch, check_history, read_history
from dhd.report.parts.subject import model_name, place_name
from dhd.report.parts.thumbnails import Album


def drift(
    model: Classifier | StrPath,
    data: Data,
    *,
    by: str | None = None,
    top: int = 10,
    false_alarms: float | None = None,
    history: StrPath | None = None,
    report: StrPath | None = None,
    thumbnails: bool = True,
    ray: bool | str | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> Drift:
    """Return whether `data` as a whole comes from a domain that `model` does not know.

    Args:
        model: A `Model`, or the path of a `.dhd` or an `.onnx` file.
        data: One batch of images. Labels are not read.
        by: A column of the data, or "folder". The result's `by` then has a verdict on each camera or site by itself.
        top: How many of the least familiar images to name.
        false_alarms: The share of familiar sets that may raise the alarm, as for `Model.drift`.
        history: A CSV file to which this batch's summary is added as a row. It holds nothing of any image.
        report: An HTML file to write, with the least familiar images and the plots of any `history`.
        thumbnails: Whether that page may show images.
        ray: As in `predict`. A broken image is then left out, and a warning names it.
        device: A torch device, or "auto".
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_paths(model=model, data=[data], files=[report, history])
    if history is not None:
        check_history(history)
    classifier = as_classifier(model, "cpu" if ray else device)
    judged = classifier._judging(top, false_alarms)
    divider = None if by is None else Divider(with_missing(data) if ray else data, by)
    images, answers = answered(classifier, data, device, precision, ray)
    result, predictions = judged(images, answers)
    if divider:
        sites = [
            (site, judged(images.subset(own), answers.among(own))[0]) for site, own in divider.sites(images).items()
        ]
        result = replace(result, by=dict(sorted(sites, key=lambda one: (not one[1].drifted, -one[1].score))))
    if history is not None:
        add_batch(history, Batch.of(result, model_name(classifier), place_name(images.origin)))
    if report is not None:
        batches = [] if history is None else read_history(history)
        report_drift(report, classifier, result, predictions, Album(images, thumbnails), batches)
    return result
