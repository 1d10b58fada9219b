"""Each finding in words. The terminal, the pages and a model's history all take them from here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line imports this as it starts.
    from dhd.judging.verdict import Finding

_TALLY = "similar images side with the adapted model on {won} images, and with the original on {lost}"
_LABELS = "of {labels} labelled images, the adapted model alone is right on {won} and the original on {lost}"
_REASONS = {
    "too_few_images": "{score} images are too few to tell a gain from a loss, which takes about {needed}",
    "unknown_shares": "the answers lean to some classes, and nothing tells whether the model is biased here or the "
    "images really are that lopsided",
    "misleading_clusters": "the images seem to cluster by something other than their class, such as the camera",
    "forgetting": "the adapted model forgot the source: {score} more of {check_images} check images are wrong",
    "no_gain": f"nothing was better: {_TALLY}",
    "unconfirmed_gain": f"{_TALLY}, but those images also taught it, so nothing independent confirms the gain",
    "disputed_gain": f"the gain is in doubt: for the least convinced referee, {_TALLY}",
    "clear_gain": f"every independent referee sees a gain: for the least convinced, {_TALLY}",
    "measured_gain": _LABELS,
    "gain_but_forgot": f"it is better here, but forgot some of the source: {_LABELS}",
    "measured_loss": f"the labels show a loss: {_LABELS}",
    "measured_alike": f"the labels cannot tell the two apart: {_LABELS}",
    "nothing_to_measure": "every label had taught the original already, so none can judge",
}
_ON_A_STREAM = {
    "too_few_images": "too few images to judge",
    "unknown_shares": "in doubt without the class shares (--shares)",
    "misleading_clusters": "in doubt, since the images seem to cluster by something other than their class",
    "collapse": "gave up much of the class {class!r}",
    "forgetting": "forgot the source, with {score} more of {check_images} check images wrong",
    "no_harm": "no sign of harm",
}


def reason(findings: Sequence[Finding]) -> str:
    """One sentence, for the finding that decided."""
    text = _REASONS[findings[0].name].format(score=findings[0].score, **findings[0].details)
    return f"{text[0].upper()}{text[1:]}."


def stream_outcome(findings: Sequence[Finding]) -> str:
    """A few words for a stream's history."""
    if not findings:
        return "saw no images"
    return _ON_A_STREAM[findings[0].name].format(score=findings[0].score, **findings[0].details)
