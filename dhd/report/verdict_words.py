"""A verdict for a reader who will not open the documentation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhd.judging.meanings import doubts, unreliable

if TYPE_CHECKING:
    from dhd.diagnostics.verdict import Verdict

_SUSPECTS_NAMED = 10
SHARPENED = "Adapting sharpens probabilities: refit any decision threshold on them, as dhd calibrate does."


def contradiction(verdict: "Verdict") -> str | None:
    """A warning if the labelled images, which decide nothing, scored worse than before."""
    if not verdict.labelled or verdict.labelled.after.accuracy >= verdict.labelled.before.accuracy:
        return None
    before, after = verdict.labelled.before, verdict.labelled.after
    return (
        f"On your {after.n:,} labelled images accuracy fell from {before.accuracy:.1%} to {after.accuracy:.1%}. "
        "The verdict does not use them: weigh this before you deploy the adapted model."
    )


def caution(verdict: "Verdict") -> str | None:
    """What to do where the verdict cannot vouch for the result."""
    if verdict.outcome == "helped" or verdict.labelled or not doubts(verdict.findings):
        return None
    first = "Do not rely on this model for these images yet" if unreliable(verdict.findings) else "To settle it"
    return f"{first}: label about 50 of them (dhd suggest), and adapt again with --learn-from."


def about_labels(verdict: "Verdict") -> Iterator[str]:
    """What to do about the labels that a run learnt from."""
    if not (measured := verdict.measured):
        return
    yield f"About {measured.labels_to_halve:,} more labels would halve the interval (dhd suggest --learn-from)."
    for one in measured.suspects[:_SUSPECTS_NAMED]:
        yield f"Check {one.image}: it is labelled {one.label!r}, and looks like {one.likely!r}. The label was kept."
    if len(measured.suspects) > _SUSPECTS_NAMED:
        yield f"In all, {len(measured.suspects)} labels look wrong. --json names them all."


def advice(verdict: "Verdict") -> Iterator[str]:
    """What to do next."""
    yield from about_labels(verdict)
    if verdict.outcome == "kept the original":
        yield "The result has the original's weights, so there is nothing new to deploy."
        yield from filter(None, [caution(verdict)])
        return
    if warning := contradiction(verdict):
        yield warning
    elif verdict.outcome == "helped":
        yield "Use the adapted model for images like these."
    elif verdict.labelled:
        yield "Decide between the adapted model and the original by their scores on your labelled images."
    if careful := caution(verdict):
        yield careful
    elif not (verdict.labelled or verdict.measured):
        first = "To confirm it" if verdict.outcome == "helped" else "Before you deploy the adapted model"
        yield f"{first}, label about a hundred target images and score both models on them: the verdict used no labels."
    yield SHARPENED
