"""Scores against true labels. Nothing here trains or selects a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_Z_95 = 1.959964
_CALIBRATION_BINS = 15


@dataclass(frozen=True)
class ClassScores:
    """One class: its number of images, its recall and its precision (None where undefined)."""

    n: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class Evaluation:
    """Scores from 0 to 1 on `n` labelled images.

    `accuracy_interval` is Wilson's 95% interval. `mean_class_accuracy` is the mean recall of the
    classes that occur. `calibration_error` is the expected gap between confidence and accuracy.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    mean_class_accuracy: float
    calibration_error: float
    n: int
    per_class: dict[str, ClassScores]


def evaluate_probabilities(probabilities: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> Evaluation:
    """Score probabilities [n, classes] against class indices [n]."""
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    correct = predicted == labels
    counts = (np.bincount(values, minlength=len(classes)) for values in (labels, predicted, labels[correct]))
    per_class, mean_recall = class_scores(classes, *counts)
    bins = np.minimum((confidence * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    return Evaluation(
        accuracy=float(correct.mean()),
        accuracy_interval=wilson_interval(int(correct.sum()), len(labels)),
        mean_class_accuracy=mean_recall,
        calibration_error=float(np.abs(np.bincount(bins, weights=confidence - correct)).sum() / len(labels)),
        n=len(labels),
        per_class=per_class,
    )


def class_scores(
    classes: Sequence[str], present: np.ndarray, claimed: np.ndarray, hits: np.ndarray
) -> tuple[dict[str, ClassScores], float]:
    """Each class's scores and the mean recall, from how often each is true, is predicted, and is both."""
    scores = {
        name: ClassScores(n, hit / n if n else None, hit / claims if claims else None)
        for name, n, claims, hit in zip(classes, present.tolist(), claimed.tolist(), hits.tolist(), strict=True)
    }
    return scores, float(np.mean([one.recall for one in scores.values() if one.recall is not None]))


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a proportion (Wilson, 1927), which stays useful near 0 and 1."""
    centre = successes + _Z_95**2 / 2
    spread = _Z_95 * math.sqrt(successes * (trials - successes) / trials + _Z_95**2 / 4)
    scale = trials + _Z_95**2
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)
