"""Scores against labels, in the rows and sentences that the terminal and the pages share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

from dhd.report.words.text import Tone, counted, shortened, site_name, span

if TYPE_CHECKING:  # The command line imports this as it starts.
    from dhd.scores.metrics import ClassScores, Confusion, Evaluation
    from dhd.scores.paired import Paired

MOST_IN_A_MATRIX = 12
_NOTABLE_FALL = 0.01


class Decision(NamedTuple):
    """A headline, its colour, and the one thing to do next."""

    headline: str
    tone: Tone
    step: str


def worst_first(per_class: Mapping[str, ClassScores]) -> list[str]:
    """The classes that occur, by rising recall. Of two alike, the one with more images comes first."""
    present = [name for name, one in per_class.items() if one.n]
    return sorted(present, key=lambda name: (per_class[name].recall, -per_class[name].n))


def commonest_mistakes(confusion: Confusion) -> list[tuple[str, str, int]]:
    """Each true class, wrong class and count, the largest first."""
    cells = ((true, other, count) for true, row in confusion.items() for other, count in row.items())
    return sorted((cell for cell in cells if cell[2] and cell[0] != cell[1]), key=lambda cell: -cell[2])


def class_rows(
    per_class: Mapping[str, ClassScores], confusion: Confusion, most: int, others: Mapping[str, Paired] = {}
) -> tuple[list[list[str]], str]:
    """A table of classes under its headings, worst first, and a sentence if it stops at `most` of them.

    Each of `others` adds a column of another model's recalls, under that heading.
    """
    unlabelled = [name for name, one in per_class.items() if not one.n and one.precision is not None]
    names = [*worst_first(per_class), *unlabelled]
    rows = [["class", "images", "recall", *others, "precision", "most often taken for"]]
    for name in names[:most]:
        one, mistakes = per_class[name], commonest_mistakes({name: confusion[name]})
        recalls = [one.recall, *(other.per_class[name].recall if one.n else None for other in others.values())]
        shares = ("-" if share is None else f"{share:.1%}" for share in (*recalls, one.precision))
        rows.append([name, f"{one.n:,}", *shares, "{1} ({2:,})".format(*mistakes[0]) if mistakes else "-"])
    return rows, f"These are the {most} of {len(names):,} classes with the lowest recall." * (len(names) > most)


def site_rows(scores: Evaluation) -> list[list[str]]:
    """A table of the cameras or sites under its headings, worst first."""
    rows = [["site", "accuracy", "95% interval", "images", *["the other's"] * bool(scores.against), "worst class"]]
    for site, one in scores.by.items():
        worst = worst_first(one.per_class)[0]
        figures = f"{one.accuracy:.1%}", span(one.accuracy_interval, ".0%"), f"{one.n:,}"
        other = [f"{one.against.accuracy:.1%}"] if one.against else []
        recall = f"{worst} ({one.per_class[worst].recall:.0%})" if one.mistakes else "-"
        rows.append([site_name(site), *figures, *other, recall])
    return rows


def sites_sentence(scores: Evaluation) -> str:
    """Which of them is the worst. Empty unless there are several."""
    if len(scores.by) < 2 or not scores.mistakes:
        return ""
    site, one = next(iter(scores.by.items()))
    name, images = shortened(site_name(site)), counted(one.n, "image")
    return f"The worst of {len(scores.by):,} sites is {name!r}, with {one.accuracy:.1%} on {images}."


def caveats(scores: Evaluation) -> list[str]:
    """Which images the scores `untaught` leave out, or that none is left, and what near copies cost."""
    shown, whom = scores.untaught or scores, "one of the models" if scores.against else "the model"
    said = []
    if scores.untaught:
        said.append(
            f"{scores.taught:,} of the {scores.n:,} images have taught {whom}. With those the score is "
            f"{scores.accuracy:.1%}, which is no accuracy on new images, so they are left out here."
        )
    elif scores.taught:
        said.append(f"All of these images have taught {whom}, so the scores say nothing of new images.")
    return [*said, *copies_sentences(shown.n, shown.effective_n)]


def copies_sentences(images: int, worth: int) -> list[str]:
    """One, if near copies make the `images` worth fewer."""
    separate = "If they are separate items, as from a fixed camera, give --independent."
    return [f"Near copies make the {images:,} images count as {worth:,}. {separate}"] * (worth < images)


def difference_sentence(paired: Paired) -> str:
    """How far two models lie apart, and how sure that is."""
    low, high = paired.difference_interval
    points = span((100 * low, 100 * high), "+.1f")
    return f"The difference is {100 * paired.difference:+.1f} points, with a 95% interval of {points}."


def tally_sentence(paired: Paired, own: str, other: str) -> str:
    """On how many images just one of two models is right."""
    return (
        f"{own} alone is right on {counted(len(paired.fixed), 'image')}, and {other} alone on {len(paired.broken):,}."
    )


def uneven(scores: Evaluation, paired: Paired) -> bool:
    """Whether mean class accuracy is lower than the other model's, as when rare classes pay for a gain."""
    return scores.mean_class_accuracy < paired.mean_class_accuracy - _NOTABLE_FALL


def decide_between(scores: Evaluation, paired: Paired) -> Decision:
    """Which of two models the labelled images speak for."""
    if scores.taught:
        return Decision("These images cannot compare the models", "doubtful", "Use images that have taught neither.")
    low, high = paired.difference_interval
    if high < 0:
        return Decision("The other model is better", "bad", "Use the other model for images like these.")
    if low <= 0:
        step = "Keep whichever is in service, or label more images if a difference within the interval matters."
        return Decision("No sure difference between the models", "neutral", step)
    if uneven(scores, paired):
        step = "Mean class accuracy is lower. Use this model only if the classes that it loses matter less to you."
        return Decision("This model is right more often, but some classes pay", "doubtful", step)
    return Decision("This model is better", "good", "Use this model for images like these.")
