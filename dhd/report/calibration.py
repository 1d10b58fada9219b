"""Gathering what a calibration's report shows."""

from dataclasses import asdict

import numpy as np
from torch import Tensor

from dhd.diagnostics.metrics import evaluate_probabilities
from dhd.files import StrPath
from dhd.model.calibration import Decision, leads
from dhd.model.model import Model
from dhd.report.content import Content, Number
from dhd.report.page import write_page
from dhd.report.rule_words import rule_sentences

_CURVE = "wrong answers"
_ADVICE = (
    "Send the images whose `review` is true to a person.",
    "The promises are for images like the labelled ones. When `dhd drift` raises the alarm, calibrate again.",
)


def report_calibration(path: StrPath, model: Model, logits: Tensor, labels: np.ndarray) -> None:
    """Write the page for a `model` that was calibrated on images with those `logits` and `labels`."""
    rule, classes = model.calibration, model.classes
    assert rule is not None
    probabilities, review = (part.numpy() for part in Decision(rule, classes)(logits))
    before, after = (evaluate_probabilities(one, labels, classes) for one in (logits.softmax(1).numpy(), probabilities))
    wrong, seen = probabilities.argmax(1) != labels, "On the labelled images."
    numbers = [Number("Answered", f"{rule.answered:.1%}", note="The other images go to review.")]
    if not review.all():
        numbers.append(Number("Wrong answers", f"{wrong[~review].mean():.1%}", f"{wrong.mean():.1%}", seen))
    for name in rule.recall:
        own = labels == classes.index(name)
        caught = (f"{found[own].mean():.1%}" for found in (~wrong | review, ~wrong))
        numbers.append(Number(f"Caught of {name}", next(caught), next(caught), seen))
    gaps = [f"{one.calibration_error:.1%}" for one in (after, before)]
    numbers.append(Number("Calibration error", gaps[0], gaps[1], "The mean gap between confidence and accuracy."))
    answers = np.arange(1, len(labels) + 1)
    errors = wrong[leads(logits).amax(1).argsort(descending=True).numpy()].cumsum() / answers
    content = Content(
        title="Calibration report",
        headline=f"The model answers {rule.answered:.0%} of the images",
        summary=" ".join(rule_sentences(asdict(rule))),
        classes=classes,
        tone="good" if rule.answered else "doubtful",
        numbers=numbers,
        advice=_ADVICE,
        curves_title="What answering more would cost",
        x_label="images answered, surest first",
        scores={_CURVE: list(zip(answers.tolist(), errors.tolist(), strict=True))},
        explanations={_CURVE: "A promise stops short of where this reaches its rate, since the sample may be lucky."},
        facts={"Temperature": f"{rule.temperature:.3g}", "Lineage": " → ".join(one["verb"] for one in model.history)},
    )
    write_page(path, content)
