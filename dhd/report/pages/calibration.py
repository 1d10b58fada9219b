"""Gathering what a calibration's report shows."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np
from torch import Tensor

from dhd.files import StrPath
from dhd.model.calibration import Decision, leads
from dhd.model.model import Model
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Chart, Charts, Content, Number
from dhd.report.parts.page import write_page
from dhd.report.parts.subject import model_name, place_name
from dhd.report.parts.thumbnails import Album
from dhd.report.words.rule import offer_sentences, rule_sentences
from dhd.report.words.scores import copies_sentences
from dhd.report.words.text import figure, shortened
from dhd.scores.metrics import evaluate_probabilities

_RECALIBRATE = "The promises are for images like the labelled ones. When dhd drift raises the alarm, calibrate again."


def report_calibration(
    path: StrPath, original: Model, model: Model, out: StrPath | None, logits: Tensor, labels: np.ndarray, album: Album
) -> None:
    """Write the page for a `model`, saved as `out`: the `original`, calibrated with those `logits` and `labels`."""
    rule, classes = model.calibration, model.classes
    assert rule is not None
    probabilities, review = (part.numpy() for part in Decision(rule, classes)(logits))
    before, after = (evaluate_probabilities(one, labels, classes) for one in (logits.softmax(1).numpy(), probabilities))
    wrong = probabilities.argmax(1) != labels
    gaps = figure(after.calibration_error), figure(before.calibration_error)
    first_promise, *others = rule_sentences(asdict(rule))
    seen = "Among all the labelled images, and then among those that need no review."
    file, record = "" if out is None else shortened(place_name(str(out))), model.history[-1]
    step = f"Export {file}" if file else "Save and export the model that calibrate returned"
    content = Content(
        title="Calibration report",
        headline=f"The model answers {rule.answered:.0%} of the images",
        summary=first_promise,
        tone="good" if rule.answered >= 0.5 else "doubtful",
        subject={
            "Model": f"{file or 'Not saved yet'} (id {model.id})",
            "Made from": model_name(original),
            "Data": album.name,
        },
        evidence=Number("Wrong answers", figure(wrong[~review].mean()), figure(wrong.mean()), seen),
        worst=score_parts.worst_of(after, album),
        advice=[f"{step}, and have a person check the images that it marks for review.", _RECALIBRATE],
        numbers=[
            *_caught({name: labels == classes.index(name) for name in rule.recall}, wrong, review),
            Number("Calibration error", *gaps, "The mean gap between confidence and accuracy."),
        ],
        remarks=[
            *others,
            *copies_sentences(record["images"], record["effective_images"]),
            *offer_sentences(record["provable"], rule.confidence),
        ],
        classes=classes,
        curves=_cost_of_answers(wrong[leads(logits).amax(1).argsort(descending=True).numpy()]),
        tables=[score_parts.class_table(after.per_class, after.confusion)],
        facts={
            "Temperature": f"{rule.temperature:.3g}",
            "Lineage": " → ".join(stage["verb"] for stage in model.history),
        },
    )
    write_page(path, content)


def _caught(members: dict[str, np.ndarray], wrong: np.ndarray, review: np.ndarray) -> Iterator[Number]:
    for name, own in members.items():
        after, before = (figure(found[own].mean()) for found in (~wrong | review, ~wrong))
        yield Number(f"Caught of {shortened(name)}", after, before, "Predicted as such, or sent to review.")


def _cost_of_answers(wrong: np.ndarray) -> Charts:
    """From whether each answer is wrong, the surest first."""
    answers = np.arange(1, len(wrong) + 1)
    points = list(zip(answers.tolist(), (wrong.cumsum() / answers).tolist(), strict=True))
    note = "A promise stops short of where this reaches its rate, since the sample may be lucky."
    chart = Chart("Wrong answers", {"wrong": points}, note, percent=True)
    return Charts("What answering more would cost", "images answered, surest first", [chart])
