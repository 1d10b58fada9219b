"""Scores against labels, for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from dhd.cli.output import percent, table
from dhd.report.words import scores as score_words
from dhd.report.words.text import counted, readable, shortened, span

if TYPE_CHECKING:
    from dhd.scores.metrics import ClassScores, Confusion, Evaluation, Mistake
    from dhd.scores.paired import Paired

_CLASSES, _PAIRS, _MISTAKES, _EACH_FIXED, _SITES = 20, 10, 10, 5, 20
_LONGEST_HEADING = 9


def evaluation_text(scores: Evaluation) -> Iterator[str]:
    """The details first, so that the totals stay on the screen."""
    paired = scores.against
    yield from class_table(scores.per_class, scores.confusion, {"the other's": paired} if paired else {})
    if scores.mistakes:
        yield from _confusion(scores.confusion)
    yield from _mistakes("Mistakes", scores.mistakes, _MISTAKES)
    if paired:
        yield from _mistakes("The other model's mistakes that this one fixed", paired.fixed, _EACH_FIXED)
        yield from _mistakes("This model's mistakes that the other fixed", paired.broken, _EACH_FIXED)
    shown = scores.untaught or scores
    yield from site_table(score_words.site_rows(shown))
    yield from score_words.caveats(scores)
    yield from _totals(shown)
    yield from filter(None, [score_words.sites_sentence(shown)])


def _totals(scores: Evaluation) -> Iterator[str]:
    paired = scores.against
    images, interval = counted(scores.n, "training image" if scores.taught else "image"), span(scores.accuracy_interval)
    yield f"Accuracy {percent(scores.accuracy)} on {images} (95% interval {interval})."
    yield f"Mean class accuracy {percent(scores.mean_class_accuracy)}."
    if paired:
        yield f"The other model has {percent(paired.accuracy)} and {percent(paired.mean_class_accuracy)}."
        yield f"{score_words.decide_between(scores, paired).headline}. {score_words.difference_sentence(paired)}"


def class_table(
    per_class: Mapping[str, ClassScores], confusion: Confusion, others: Mapping[str, Paired] = {}
) -> list[str]:
    """Each class's scores, the worst first, with the recalls of `others` under those headings."""
    rows, cut = score_words.class_rows(per_class, confusion, _CLASSES, others)
    return [*_names_table(rows), *[f"{cut} --json gives them all."] * bool(cut)]


def site_table(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """The worst of the cameras or sites, if there are any under the headings."""
    if sites := len(rows) - 1:
        yield "Sites, the worst first:"
        yield from _names_table(rows[: _SITES + 1])
    if sites > _SITES:
        yield f"These are the worst {_SITES} of {sites:,} sites. --json gives them all."


def _confusion(confusion: Confusion) -> Iterator[str]:
    if len(confusion) > score_words.MOST_IN_A_MATRIX:
        yield "The commonest confusions:"
        yield from _names_table([("label", "predicted", "images"), *score_words.commonest_mistakes(confusion)[:_PAIRS]])
        return
    yield "Confusion matrix, with a row for each label and a column for each prediction:"
    headings, rows = list(confusion), [[name, *row.values()] for name, row in confusion.items()]
    if max(map(len, headings)) > _LONGEST_HEADING:
        headings = [f"({chr(ord('A') + place)})" for place in range(len(rows))]
        rows = [[f"{letter} {name}", *counts] for letter, (name, *counts) in zip(headings, rows, strict=True)]
    yield from _names_table([["", *headings], *rows])


def _mistakes(title: str, mistakes: Sequence[Mistake], most: int) -> Iterator[str]:
    if mistakes:
        yield f"{title} ({len(mistakes):,}), the most confident first:"
        rows = [
            (readable(one.image), *map(_name, (one.label, one.predicted)), percent(one.confidence))
            for one in mistakes[:most]
        ]
        yield from table([("image", "label", "predicted", "confidence"), *rows])


def _names_table(rows: Sequence[Sequence[object]]) -> list[str]:
    return table([list(map(_name, row)) for row in rows])


def _name(cell: object) -> str:
    return readable(shortened(str(cell)))
