"""Give a model honest probabilities, and a rule for when not to answer."""

import warnings
from collections.abc import Mapping
from dataclasses import asdict, replace

import numpy as np
from torch import Tensor

from dhd.data import Data, LabelledImages, open_labelled
from dhd.data.images.scenes import scenes
from dhd.data.sets.claims import check_paths
from dhd.devices import resolve_device
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.labelling.deciding import Promises
from dhd.labelling.overlap import unlearnt
from dhd.model.calibration import Calibration
from dhd.model.model import Model, check_model
from dhd.model.provenance import measurement, stamp
from dhd.report.pages.calibration import report_calibration
from dhd.report.parts.thumbnails import Album
from dhd.report.words.rule import offer_sentences, rule_sentences
from dhd.report.words.scores import copies_sentences
from dhd.scores.evidence import worth
from dhd.scores.metrics import evaluate_probabilities


def calibrate(
    model: Model,
    labels: Data,
    *,
    error: float | None = None,
    recall: Mapping[str, float] | None = None,
    confidence: float | None = None,
    independent: bool = False,
    out: StrPath | None = None,
    report: StrPath | None = None,
    device: str = "auto",
    thumbnails: bool = True,
    precision: str = "auto",
) -> Model:
    """Return a new model with calibrated probabilities, whose predictions say which images to `review`.

    Each promise holds with that `confidence`, both in the long run and on as many further images as were labelled.
    That assumes that `labels` are right, and are a random sample of the images that the model will meet.
    A rule that would answer nothing is refused. The last record of the result's history has the `provable` error rates.

    Args:
        model: It is not changed. The result predicts the same classes, and keeps any promise that is not replaced.
        labels: Labelled images that it has not learnt from. Any that have taught it are left out.
        error: The most that may be wrong of the answers, which are the predictions that need no review.
        recall: For some classes, the least share that is caught: predicted as that class, or sent to review.
        confidence: The chance, over samples of labelled images, that a promise holds. The default is that of the
            model's earlier promises, or 0.9.
        independent: The images are separate items, however alike. Otherwise near copies count as one.
        out: A `.dhd` file to save the result in, which the report then names.
        report: An HTML file to write, with the rule and what it does.
        device: A torch device, or "auto".
        thumbnails: Whether the report may show images.
        precision: "auto", "fp32" for exact results, or "bf16".
    """
    check_model(model, "calibrate")
    promises = Promises.beside(model.calibration, model.classes, error, recall or {}, confidence)
    check_paths(model=model, data=[labels], new_model=out, files=[report])
    if model.calibration and model.calibration.promises:
        *earlier, _ = rule_sentences(asdict(model.calibration))
        kept = (
            "Each that you do not replace has to hold on these labels too. To drop one, calibrate the model's parent."
        )
        warnings.warn(f"The model has promises already. {' '.join(earlier)} {kept}", stacklevel=2)
    labelled = _unseen(open_labelled(labels, model.conversion, partly=True), model)
    images, truth = labelled.images, labelled.indices(model.classes)
    groups = np.arange(len(truth)) if independent else scenes(images, truth)

    calibrated = model.copy_to(resolve_device(device))
    logits, _ = calibrated._logits_and_drift(images, precision)
    calibrated.calibration = _rule(promises, logits, truth, groups, images.origin)
    scores = evaluate_probabilities(logits.softmax(1).numpy(), truth, model.classes, groups=groups)
    record = {"verb": "calibrate", "seed": None, "images": len(truth), "effective_images": scores.effective_n}
    found = {"measured": measurement(scores), "provable": promises.provable(logits, truth, groups)}
    calibrated.history.append(record | found | stamp(model.id))
    if out is not None:
        calibrated.save(out)
    if report is not None:
        report_calibration(report, model, calibrated, out, logits, truth, Album(images, thumbnails))
    return calibrated


def _unseen(labelled: LabelledImages, model: Model) -> LabelledImages:
    """Each image once, without those that have taught the model."""
    labelled = unlearnt(labelled, model.learnt_from)
    images = labelled.images
    if (name := model._unmarked_source(images)) is not None:
        raise DhdError(
            f"{images.origin}: the model was trained on {name!r}. Give labelled images that it has never seen."
        )
    digests = list(map(images.digest, range(len(images))))
    last = {digest: index for index, digest in enumerate(digests)}
    if len(set(zip(digests, labelled.labels, strict=True))) > len(last):
        warnings.warn(f"{images.origin}: gives an image two labels. The later one counts.", stacklevel=3)
    return labelled.subset(list(last.values()))


def _rule(promises: Promises, logits: Tensor, truth: np.ndarray, groups: np.ndarray, origin: str) -> Calibration:
    """The rule, or a refusal that says what can be had in its place."""
    try:
        promises.check_enough(truth, origin, groups)
    except DhdError as error:
        cause, promises = str(error), replace(promises, recall={})
    else:
        if (rule := promises.rule(logits, truth, groups)).answered:
            return rule
        cause = f"{origin}: {promises.why_no_answers(logits, truth, groups)}"
    offers = offer_sentences(promises.provable(logits, truth, groups), promises.confidence)
    raise DhdError("\n".join([cause, *copies_sentences(len(truth), worth(groups)), *offers]))
