"""What a file says about itself: its parent, its date, its verdict and any measured accuracy."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.judging.verdict import Verdict
    from dhd.scores.metrics import Evaluation

ID_DIGITS = 12


def now() -> datetime:
    """The time in UTC. `SOURCE_DATE_EPOCH` stands in for the clock, so that files can be reproduced."""
    epoch = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        return datetime.fromtimestamp(int(epoch), UTC) if epoch else datetime.now(UTC)
    except (OSError, OverflowError, ValueError):
        raise DhdError(f"SOURCE_DATE_EPOCH is a whole number of seconds since 1970, not {epoch!r}.") from None


def today() -> str:
    """The day in UTC, as 2030-01-31."""
    return now().date().isoformat()


def stamp(parent: str | None) -> dict[str, str | None]:
    """What every record of a history has: the id of the model that went in, and the day."""
    return {"parent": parent, "date": today()}


def measurement(scores: Evaluation) -> dict[str, Any]:
    """For a history's record: the accuracy on labelled target images that did not train the model."""
    return _measured(scores.accuracy, scores.n, scores.accuracy_interval, 0.95)


def verdict_record(verdict: Verdict) -> dict[str, Any]:
    """What a history keeps of a verdict, beside its outcome."""
    measured, reason = None, verdict.reason
    if verdict.labelled:
        before, after = verdict.labelled.before, verdict.labelled.after
        measured = measurement(after)
        reason += f" On labelled images, which decided nothing, accuracy went from {before.accuracy:.1%}"
        reason += f" to {after.accuracy:.1%}."
    elif verdict.measured and verdict.accuracy_interval:
        accuracy, labels = verdict.measured.accuracy.after, verdict.measured.labels
        measured = _measured(accuracy, labels, verdict.accuracy_interval.after, 0.9)
    return {"reason": reason, "estimated_accuracy": None, "measured": measured}


def provenance(history: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The parent, the date, the last verdict, and the last measurement if it still holds. What is not known is None."""
    verdict = measured = None
    for stage in history:
        if "outcome" in stage:
            verdict = {key: stage.get(key) for key in ("method", "outcome", "reason", "estimated_accuracy")}
        # A later run has other weights or another target, and so outdates what was measured before it.
        measured = stage.get("measured") or (None if "outcome" in stage else measured)
    last = history[-1] if history else {}
    return {"parent": last.get("parent"), "date": last.get("date"), "last_verdict": verdict, "measured": measured}


def _measured(accuracy: float, images: int, interval: Sequence[float], confidence: float) -> dict[str, Any]:
    return {"accuracy": accuracy, "images": images, "interval": list(interval), "confidence": confidence}
