"""The top of an adaptation's page: the decision and its figures."""

from collections.abc import Iterator
from dataclasses import replace

from dhd.judging.meanings import reason
from dhd.judging.verdict import Change, Verdict
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Content, Number
from dhd.report.words.scores import tally_sentence
from dhd.report.words.text import counted, figure, span
from dhd.report.words.verdict import decide, further_advice, labelled_pair

_VOTE = "The vote is a second opinion on each image, from the images that look most like it."
_NO_CHECKS = "The model holds no source images on which to check for forgetting."


def verdict_summary(verdict: Verdict) -> Content:
    """A page that holds the verdict alone."""
    decision, (evidence, *numbers) = decide(verdict), _numbers(verdict)
    summary = reason(verdict.findings[:1]) if verdict.findings else verdict.reason
    doubts = verdict.reason.removeprefix(summary).strip()
    if paired := labelled_pair(verdict):
        summary = tally_sentence(paired, "The adapted model", "the original")
        doubts = f"The verdict that was reached without these labels is {verdict.outcome!r}. {verdict.reason}"
    by_vote = bool(verdict.findings) and "won" in verdict.findings[0].details
    return Content(
        title="Adaptation report",
        headline=decision.headline,
        summary=summary,
        tone=decision.tone,
        evidence=evidence,
        advice=[decision.step, *further_advice(verdict)],
        numbers=numbers,
        remarks=[doubts] * bool(doubts) + [_VOTE] * by_vote,
        classes=list(verdict.class_shares.before),
    )


def _numbers(verdict: Verdict) -> Iterator[Number]:
    """The best evidence comes first, and an estimate is shown only where no label has measured."""

    def compared(label: str, change: Change[float] | None, note: str, form: str = ".0%") -> Number:
        before, after = (change.before, change.after) if change else (None, None)
        return Number(label, figure(after, form), figure(before, form) if verdict.step else "", note)

    if verdict.labelled:
        scores, paired = verdict.labelled.after, labelled_pair(verdict)
        yield score_parts.accuracy(scores, paired)
        yield from score_parts.further_scores(scores, paired)
    if (measured := verdict.measured) and verdict.accuracy_interval:
        interval = span(verdict.accuracy_interval.after, ".0%")
        note = f"Each label is left out of what it scores. The 90% interval is {interval}."
        yield compared(f"Accuracy, measured by {counted(measured.labels, 'label')}", measured.accuracy, note)
    elif not verdict.labelled:
        estimate = compared("Estimated accuracy", verdict.estimated_accuracy, _about_the_estimate(verdict))
        yield replace(estimate, value=f"≈{estimate.value}") if verdict.estimated_accuracy else estimate
    if verdict.step:
        yield Number("Predictions changed", figure(verdict.changed), note=f"Of {counted(verdict.images, 'image')}.")
    note = f"On {counted(verdict.check_images, 'source image')} that nothing trains on. A fall means forgetting."
    yield compared("Source accuracy", verdict.source_accuracy, note if verdict.source_accuracy else _NO_CHECKS)
    yield compared("Mean drift", verdict.drift, "0.5 is familiar to the model, and 1 is strange.", ".2f")


def _about_the_estimate(verdict: Verdict) -> str:
    if verdict.estimate_error is None:
        return "It cannot be told here without labels. The reason is given below."
    return f"Made without labels. Typically {100 * verdict.estimate_error:.0f} points off, and at times far more."
