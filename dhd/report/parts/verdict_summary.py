"""The top of an adaptation's page: the decision and its figures."""

from collections.abc import Iterator

from dhd.judging.verdict import Change, Verdict
from dhd.report.parts import scores as score_parts
from dhd.report.parts.content import Content, Number
from dhd.report.words.scores import tally_sentence
from dhd.report.words.text import counted, figure, span
from dhd.report.words.verdict import Names, decide, further_advice, labelled_pair

_NO_CHECKS = "The model holds no source images on which to check for forgetting."


def verdict_summary(verdict: Verdict, names: Names) -> Content:
    """A page that holds the verdict alone."""
    decision, (evidence, *numbers) = decide(verdict, names), _numbers(verdict)
    summary, remarks = verdict.reason, []
    if paired := labelled_pair(verdict):
        summary = tally_sentence(paired, "The adapted model", "the original")
        remarks = [f"The verdict that was reached without these labels is {verdict.outcome!r}. {verdict.reason}"]
    return Content(
        title="Adaptation report",
        headline=decision.headline,
        summary=summary,
        tone=decision.tone,
        evidence=evidence,
        advice=[*decision.step.splitlines(), *further_advice(verdict, names)],
        numbers=numbers,
        remarks=remarks,
        classes=list(verdict.class_shares.before),
    )


def _numbers(verdict: Verdict) -> Iterator[Number]:
    """The best evidence comes first."""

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
        yield Number("Accuracy", figure(None), note="It cannot be told without labels.")
    if verdict.step:
        yield Number("Predictions changed", figure(verdict.changed), note=f"Of {counted(verdict.images, 'image')}.")
    note = f"On {counted(verdict.check_images, 'source image')} that nothing trains on. A fall means forgetting."
    yield compared("Source accuracy", verdict.source_accuracy, note if verdict.source_accuracy else _NO_CHECKS)
    yield compared("Mean drift", verdict.drift, "0.5 is familiar to the model, and 1 is strange.", ".2f")
