"""A verdict in words."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhd.cli.output import percent, table
from dhd.report.text import readable
from dhd.report.verdict_words import SHARPENED, about_labels, caution, contradiction

if TYPE_CHECKING:
    from dhd.diagnostics.metrics import ClassScores, Evaluation
    from dhd.diagnostics.verdict import Change, Verdict

_SHARES_SHOWN, _CLASSES_SHOWN = 5, 20


def verdict_text(verdict: "Verdict") -> Iterator[str]:
    """The outcome, and then its evidence."""
    yield f"Verdict: {verdict.outcome}. {verdict.reason}"
    yield f"{percent(verdict.changed)} of the predictions changed, on {verdict.images} target images."
    error = "" if verdict.estimate_error is None else f" (typically off by {100 * verdict.estimate_error:.0f} points)"
    before, after = verdict.class_shares.before, verdict.class_shares.after
    moved = sorted(before, key=lambda name: (-abs(after[name] - before[name]), -before[name]))[:_SHARES_SHOWN]
    yield from table(
        [
            ("", "before", "after"),
            *(_measured(verdict) or [(f"Estimated accuracy{error}", *_pair(verdict.estimated_accuracy))]),
            (f"Source accuracy on {verdict.check_images} check images", *_pair(verdict.source_accuracy)),
            ("Mean drift (0.5 is familiar)", *map(_drift, vars(verdict.drift).values())),
            *((f"Share of class {readable(name)}", percent(before[name]), percent(after[name])) for name in moved),
        ]
    )
    yield from map(readable, about_labels(verdict))
    if verdict.labelled:
        yield from _labelled(verdict.labelled.before, verdict.labelled.after)
    yield from filter(None, [contradiction(verdict), caution(verdict)])
    if verdict.step:
        yield SHARPENED


def _measured(verdict: "Verdict") -> list[tuple[str, ...]]:
    if not (measured := verdict.measured) or not (intervals := verdict.accuracy_interval):
        return []
    before, after = measured.recall.before, measured.recall.after
    worst = sorted((name for name in after if after[name] is not None), key=lambda name: after[name] or 0)
    return [
        (f"Accuracy, measured by {measured.labels} labels", *_pair(measured.accuracy)),
        ("Its 90% interval", *(" to ".join(map(percent, one)) for one in (intervals.before, intervals.after))),
        *((f"Recall of {readable(c)}", percent(before[c]), percent(after[c])) for c in worst[:_CLASSES_SHOWN]),
    ]


def _drift(mean: float) -> str:
    return "-" if math.isnan(mean) else f"{mean:.2f}"


def _pair(change: "Change[float] | None") -> tuple[str, str]:
    return ("unavailable", "unavailable") if change is None else (percent(change.before), percent(change.after))


def _labelled(*scores: "Evaluation") -> Iterator[str]:
    yield f"True scores on {scores[0].n} labelled images, which decided nothing:"
    rows = [
        ("", "before", "after"),
        ("Accuracy", *(percent(one.accuracy) for one in scores)),
        ("Its 95% interval", *(" to ".join(map(percent, one.accuracy_interval)) for one in scores)),
        ("Mean class accuracy", *(percent(one.mean_class_accuracy) for one in scores)),
        ("Calibration error", *(percent(one.calibration_error) for one in scores)),
    ]
    classes = {name: [one.per_class[name] for one in scores] for name in scores[0].per_class}
    seen = [name for name, pair in classes.items() if any(one.n or one.precision is not None for one in pair)]
    shown = seen
    if len(seen) > _CLASSES_SHOWN:
        shown = sorted(seen, key=lambda name: _gain_then_recall(*classes[name]))[:_CLASSES_SHOWN]
    for name in shown:
        cells = (f"{percent(one.recall)} / {percent(one.precision)}" for one in classes[name])
        rows.append((f"Recall / precision of {readable(name)}", *cells))
    yield from table(rows)
    if len(shown) < len(seen):
        yield f"These are the {len(shown)} of {len(seen)} classes whose recall fared worst. --json gives them all."


def _gain_then_recall(before: "ClassScores", after: "ClassScores") -> tuple[float, float]:
    if before.recall is None or after.recall is None:
        return math.inf, math.inf
    return after.recall - before.recall, after.recall
