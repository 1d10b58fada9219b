"""A verdict for a reader who will not open the documentation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dhd.diagnostics.verdict import Verdict

SHARPENED = "Adapting sharpens probabilities: refit any decision threshold that you have set on them."


def contradiction(verdict: "Verdict") -> str | None:
    """A warning if the labelled images, which decide nothing, scored worse than before."""
    if not verdict.labelled or verdict.labelled.after.accuracy >= verdict.labelled.before.accuracy:
        return None
    before, after = verdict.labelled.before, verdict.labelled.after
    return (
        f"On your {after.n:,} labelled images accuracy fell from {before.accuracy:.1%} to {after.accuracy:.1%}. "
        "The verdict does not use them: weigh this before you deploy the adapted model."
    )


def advice(verdict: "Verdict") -> Iterator[str]:
    """What to do next."""
    if verdict.outcome == "kept the original":
        yield "The result has the original's weights, so there is nothing new to deploy."
        return
    if warning := contradiction(verdict):
        yield warning
    elif verdict.outcome == "helped":
        yield "Use the adapted model for images like these."
    elif verdict.labelled:
        yield "Decide between the adapted model and the original by their scores on your labelled images."
    if not verdict.labelled:
        first = "To confirm it" if verdict.outcome == "helped" else "Before you deploy the adapted model"
        yield f"{first}, label about a hundred target images and score both models on them: the verdict used no labels."
    yield SHARPENED
