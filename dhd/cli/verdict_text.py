"""A verdict in words."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dhd.cli.output import percent, table
from dhd.report.words.scores import difference_sentence, tally_sentence
from dhd.report.words.text import figure, readable, span
from dhd.report.words.verdict import Names, decide, further_advice, labelled_pair

if TYPE_CHECKING:
    from dhd.judging.verdict import Change, Verdict
    from dhd.scores.metrics import ClassScores, Evaluation

_SHARES_SHOWN, _CLASSES_SHOWN = 5, 20


def verdict_text(verdict: "Verdict", names: Names) -> Iterator[str]:
    """The decision, its evidence with the best first, and what to do next."""
    decision, paired = decide(verdict, names), labelled_pair(verdict)
    if paired:
        yield f"{decision.headline}. {tally_sentence(paired, 'The adapted model', 'the original')}"
        yield difference_sentence(paired)
    if verdict.labelled:
        yield from _labelled(verdict.labelled.before, verdict.labelled.after)
    yield f"Verdict: {verdict.outcome}{', as judged without those labels' * bool(verdict.labelled)}. {verdict.reason}"
    yield f"{percent(verdict.changed)} of the predictions changed, on {verdict.images} target images."
    before, after = verdict.class_shares.before, verdict.class_shares.after
    moved = sorted(before, key=lambda name: (-abs(after[name] - before[name]), -before[name]))[:_SHARES_SHOWN]
    yield from table(
        [
            ("", "before", "after"),
            *_measured(verdict),
            (f"Source accuracy on {verdict.check_images} check images", *_pair(verdict.source_accuracy)),
            ("Mean drift (0.5 is familiar)", *_pair(verdict.drift, ".2f")),
            *((f"Share of class {readable(name)}", percent(before[name]), percent(after[name])) for name in moved),
        ]
    )
    yield from map(readable, further_advice(verdict, names))
    if verdict.decision:
        yield f"Decision: {decision.headline.lower()}."
    yield from map(readable, decision.step.splitlines())


def _measured(verdict: "Verdict") -> list[tuple[str, ...]]:
    if not (measured := verdict.measured) or not (intervals := verdict.accuracy_interval):
        return []
    before, after = measured.recall.before, measured.recall.after
    worst = sorted((name for name in after if after[name] is not None), key=lambda name: after[name] or 0)
    return [
        (f"Accuracy, measured by {measured.labels} labels", *_pair(measured.accuracy)),
        ("Its 90% interval", span(intervals.before), span(intervals.after)),
        *((f"Recall of {readable(c)}", percent(before[c]), percent(after[c])) for c in worst[:_CLASSES_SHOWN]),
    ]


def _pair(change: "Change[float] | None", form: str = ".1%") -> tuple[str, str]:
    return figure(change.before if change else None, form), figure(change.after if change else None, form)


def _labelled(*scores: "Evaluation") -> Iterator[str]:
    yield f"True scores on {scores[0].n} labelled images, which did not choose the weights:"
    rows = [
        ("", "before", "after"),
        ("Accuracy", *(percent(one.accuracy) for one in scores)),
        ("Its 95% interval", *(span(one.accuracy_interval) for one in scores)),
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
