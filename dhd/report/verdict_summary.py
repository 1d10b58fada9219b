"""The top of an adaptation's page: the verdict and its figures."""

from collections.abc import Callable, Iterator

from dhd.diagnostics.verdict import Change, Outcome, Verdict
from dhd.judging.meanings import unreliable
from dhd.report.content import Content, Number, Tone
from dhd.report.verdict_words import advice, contradiction

_HEADLINES: dict[Outcome, tuple[str, Tone]] = {
    "helped": ("Adapting helped", "good"),
    "unsure": ("Unsure whether adapting helped", "doubtful"),
    "kept the original": ("Kept the original model", "neutral"),
}
_VOTE = "The vote is a second opinion on each image, from the images that look most like it."


def verdict_summary(verdict: Verdict) -> Content:
    """A page that holds the verdict alone."""
    headline, tone = _HEADLINES[verdict.outcome]
    if verdict.outcome == "helped" and contradiction(verdict):
        headline, tone = "Adapting seemed to help, but your labels disagree", "doubtful"
    elif verdict.outcome == "kept the original" and unreliable(verdict.findings):
        headline, tone = "Kept the original model, which looks unreliable here", "doubtful"
    by_vote = bool(verdict.findings) and "won" in verdict.findings[0].details
    return Content(
        title="Adaptation report",
        headline=headline,
        summary=f"{verdict.reason} {_VOTE}" if by_vote else verdict.reason,
        classes=list(verdict.class_shares.before),
        tone=tone,
        numbers=list(_numbers(verdict)),
        advice=list(advice(verdict)),
        recalls=_recalls(verdict),
    )


def _recalls(verdict: Verdict) -> dict[str, dict[str, float]]:
    if not verdict.measured:
        return {}
    recall = verdict.measured.recall
    sides = {"Before": recall.before, "After": recall.after} if verdict.step else {"Original": recall.before}
    return {side: {c: share for c, share in one.items() if share is not None} for side, one in sides.items()}


def _numbers(verdict: Verdict) -> Iterator[Number]:
    def compared(label: str, change: Change[float], note: str, show: Callable[[float], str]) -> Number:
        return Number(label, show(change.after), show(change.before) if verdict.step else "", note)

    percent, rough = "{:.1%}".format, "{:.0%}".format
    if verdict.labelled:
        before, after = verdict.labelled.before, verdict.labelled.after
        interval = " to ".join(map(percent, after.accuracy_interval))
        note = f"On {after.n:,} labelled images, which decided nothing. The 95% interval is {interval}."
        yield compared("Measured accuracy", Change(before.accuracy, after.accuracy), note, percent)
        means = Change(before.mean_class_accuracy, after.mean_class_accuracy)
        yield compared("Mean class accuracy", means, "On the same images, with every class counting alike.", percent)
    if (measured := verdict.measured) and verdict.accuracy_interval:
        interval = " to ".join(map(rough, verdict.accuracy_interval.after))
        note = f"By {measured.labels:,} labels, each left out of what it scores. The 90% interval is {interval}."
        yield compared("Accuracy on the target", measured.accuracy, note, rough)
    if verdict.estimated_accuracy and verdict.estimate_error is not None:
        note = f"Made without labels. Typically {100 * verdict.estimate_error:.0f} points off, and at times far more."
        yield compared("Estimated accuracy", verdict.estimated_accuracy, note, rough)
    if verdict.step:
        yield Number("Predictions changed", percent(verdict.changed), note=f"Of {verdict.images:,} target images.")
    if verdict.source_accuracy:
        note = f"On {verdict.check_images:,} source images that nothing trains on. A fall means forgetting."
        yield compared("Source accuracy", verdict.source_accuracy, note, rough)
    yield compared("Mean drift", verdict.drift, "0.5 is familiar to the model, and 1 is strange.", "{:.2f}".format)
