"""Scores against true labels. Nothing here trains or selects a model."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dhd.scores.evidence import worth
from dhd.scores.paired import Z_95, Paired
from dhd.scores.weighted import interval

_CALIBRATION_BINS = 15
# A whole matrix grows with the square of the classes.
_MOST_CLASSES_WITH_ZEROS = 100

Confusion = dict[str, dict[str, int]]


@dataclass(frozen=True)
class ClassScores:
    """One class: its number of images, its recall and its precision (None where undefined)."""

    n: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Mistake:
    """An `image`, at `index` in its data, whose true `label` is not the class `predicted` with that `confidence`."""

    image: str
    label: str
    predicted: str
    confidence: float
    index: int


@dataclass(frozen=True)
class Evaluation:
    """Scores from 0 to 1 on `n` labelled images.

    Attributes:
        accuracy_interval: Wilson's 95% interval, for `effective_n` images.
        mean_class_accuracy: The mean recall of the classes that occur.
        calibration_error: The expected gap between confidence and accuracy.
        effective_n: How many independent images they are worth. Near copies count as one.
        confusion: Counts, by true class and then by predicted class. Past 100 classes the zeros are left out.
        mistakes: Every wrong answer, the most confident first.
        against: The comparison with another model on the same images, if one was given.
        taught: How many of the images have taught either model. With any, these scores are too high.
        untaught: The scores on the other images alone, if there are both kinds.
        by: The scores of each camera or site, if those were asked for. The lowest accuracy comes first.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    mean_class_accuracy: float
    calibration_error: float
    n: int
    effective_n: int
    per_class: dict[str, ClassScores]
    confusion: Confusion = field(default_factory=dict, repr=False)
    # The same images score alike under any names.
    mistakes: tuple[Mistake, ...] = field(default=(), repr=False, compare=False)
    against: Paired | None = None
    taught: int = 0
    untaught: "Evaluation | None" = None
    by: dict[str, "Evaluation"] = field(default_factory=dict, repr=False)


def with_sites(
    scores: Callable[[np.ndarray], Evaluation], taught: np.ndarray, sites: Mapping[str, np.ndarray]
) -> Evaluation:
    """The whole evaluation, from the `scores` of the images at any places, and whether each has `taught` the model."""

    def of(places: np.ndarray, parts: Mapping[str, np.ndarray]) -> Evaluation:
        others = places[~taught[places]]
        untaught = None
        if 0 < len(others) < len(places):
            untaught = of(others, {site: own[~taught[own]] for site, own in parts.items()})
        by = {site: of(own, {}) for site, own in parts.items() if len(own)}
        by = dict(sorted(by.items(), key=lambda one: ((one[1].untaught or one[1]).accuracy, -one[1].n)))
        return replace(scores(places), taught=len(places) - len(others), untaught=untaught, by=by)

    return of(np.arange(len(taught)), sites)


def evaluate_probabilities(
    probabilities: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    name: Callable[[int], str] = str,
    groups: np.ndarray | None = None,
    among: np.ndarray | slice = slice(None),
) -> Evaluation:
    """Score probabilities [n, classes] against class indices [n]. `name` gives an image's name from its index.

    `groups` says which images are near copies, and `among` which are scored.
    """
    places, probabilities, labels = np.arange(len(labels))[among].tolist(), probabilities[among], labels[among]
    trials = len(labels) if groups is None else worth(groups[among])
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    correct = predicted == labels
    counts = (np.bincount(values, minlength=len(classes)) for values in (labels, predicted, labels[correct]))
    per_class, mean_recall = class_scores(classes, *counts)
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    surest = np.argsort(-confidence, kind="stable")
    return Evaluation(
        accuracy=float(correct.mean()),
        accuracy_interval=interval(float(correct.mean()), trials, Z_95),
        mean_class_accuracy=mean_recall,
        calibration_error=float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(labels)),
        n=len(labels),
        effective_n=trials,
        per_class=per_class,
        confusion=_named(classes, Counter(zip(labels.tolist(), predicted.tolist(), strict=True))),
        mistakes=tuple(
            Mistake(name(places[at]), classes[labels[at]], classes[predicted[at]], float(confidence[at]), places[at])
            for at in surest[~correct[surest]].tolist()
        ),
    )


def scores_of_counts(counts: np.ndarray, classes: Sequence[str]) -> tuple[dict[str, ClassScores], Confusion]:
    """An evaluation's `per_class` and `confusion`, from counts [true, predicted]."""
    cells = {(true, predicted): int(counts[true, predicted]) for true, predicted in np.argwhere(counts).tolist()}
    return class_scores(classes, counts.sum(1), counts.sum(0), counts.diagonal())[0], _named(classes, cells)


def _named(classes: Sequence[str], cells: Mapping[tuple[int, int], int]) -> Confusion:
    zeros = dict.fromkeys(classes, 0) if len(classes) <= _MOST_CLASSES_WITH_ZEROS else {}
    confusion = {name: dict(zeros) for name in classes}
    for (true, predicted), count in sorted(cells.items()):
        confusion[classes[true]][classes[predicted]] = count
    return confusion


def class_scores(
    classes: Sequence[str], present: np.ndarray, claimed: np.ndarray, hits: np.ndarray
) -> tuple[dict[str, ClassScores], float]:
    """Each class's scores and the mean recall, from how often each is true, is predicted, and is both."""
    scores = {
        name: ClassScores(n, hit / n if n else None, hit / claims if claims else None)
        for name, n, claims, hit in zip(classes, present.tolist(), claimed.tolist(), hits.tolist(), strict=True)
    }
    return scores, float(np.mean([one.recall for one in scores.values() if one.recall is not None]))
