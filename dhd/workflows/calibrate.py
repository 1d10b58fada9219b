"""Give a model honest probabilities, and a rule for when not to answer."""

import warnings
from collections.abc import Mapping

from dhd.data import Data, open_labelled
from dhd.data.sets.claims import check_paths
from dhd.devices import resolve_device
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.labelling.deciding import Promises
from dhd.labelling.overlap import marks, unlearnt
from dhd.model.model import Model, check_model
from dhd.model.provenance import measurement, stamp
from dhd.report.pages.calibration import report_calibration
from dhd.report.parts.thumbnails import Album
from dhd.scores.metrics import evaluate_probabilities


def calibrate(
    model: Model,
    labels: Data,
    *,
    error: float | None = None,
    recall: Mapping[str, float] | None = None,
    confidence: float = 0.9,
    report: StrPath | None = None,
    device: str = "auto",
    thumbnails: bool = True,
    precision: str = "auto",
) -> Model:
    """Return a new model with calibrated probabilities, whose predictions say which images to `review`.

    Each promise holds with that `confidence`, both in the long run and on as many further images as were labelled.
    That assumes that `labels` are right, and are a random sample of the images that the model will meet.

    Args:
        model: It is not changed. The result predicts the same classes.
        labels: Labelled images that it has not learnt from. Those that `adapt` was given to learn from are left out.
        error: The most that may be wrong of the answers, which are the predictions that need no review.
        recall: For some classes, the least share that is caught: predicted as that class, or sent to review.
        confidence: The chance, over samples of labelled images, that a promise holds.
        report: An HTML file to write, with the rule and what it does.
        device: A torch device, or "auto".
        thumbnails: Whether the report may show images.
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_model(model, "calibrate")
    promises = Promises(model.classes, error, {str(name): rate for name, rate in (recall or {}).items()}, confidence)
    check_paths(model=model, data=[labels], files=[report])
    labelled = unlearnt(open_labelled(labels, model.conversion, partly=True), model.learnt_from)
    # A copy of an image is no further evidence.
    last = {mark: index for index, mark in enumerate(marks(labelled.images))}
    if len(set(zip(marks(labelled.images), labelled.labels, strict=True))) > len(last):
        warnings.warn(f"{labelled.images.origin}: gives an image two labels. The later one counts.", stacklevel=2)
    labelled = labelled.subset(list(last.values()))
    truth = labelled.indices(model.classes)
    if (name := model._unmarked_source(labelled.images)) is not None:
        advice = "Give labelled images that it has never seen."
        raise DhdError(f"{labelled.images.origin}: the model was trained on {name!r}. {advice}")
    promises.check_enough(truth, labelled.images.origin)

    calibrated = model.copy_to(resolve_device(device))
    logits, _ = calibrated._logits_and_drift(labelled.images, precision)
    calibrated.calibration = promises.rule(logits, truth)
    measured = measurement(evaluate_probabilities(logits.softmax(1).numpy(), truth, model.classes))
    record = {"verb": "calibrate", "seed": None, "images": len(truth), "measured": measured}
    calibrated.history.append(record | stamp(model.id))
    if report is not None:
        report_calibration(report, model, calibrated, logits, truth, Album(labelled.images, thumbnails))
    return calibrated
