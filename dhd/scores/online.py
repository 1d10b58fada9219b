"""Scores of a stream, as counts whose size does not grow with it. Nothing here trains or selects a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhd.scores.metrics import ClassScores, class_scores

_FIRST_SPAN, _MOST_POINTS = 128, 256


class Curve:
    """Means over stretches of a stream. Whenever there are too many, neighbours merge."""

    def __init__(self, span: int = _FIRST_SPAN, stretches: Sequence[Sequence[float]] = ()) -> None:
        self.span = span
        self.stretches = [list(stretch) for stretch in stretches]

    def add(self, end: int, mean: float, images: int) -> None:
        """Note the `mean` of a batch of `images`, with which the stream has reached `end` images."""
        if not self.stretches or self.stretches[-1][2] >= self.span:
            if len(self.stretches) == _MOST_POINTS:
                pairs = zip(self.stretches[::2], self.stretches[1::2], strict=True)
                self.stretches = [[late[0], early[1] + late[1], early[2] + late[2]] for early, late in pairs]
                self.span *= 2
            self.stretches.append([end, 0.0, 0])
        _, total, count = self.stretches[-1]
        self.stretches[-1] = [end, total + float(mean) * images, count + images]

    def points(self) -> list[tuple[int, float]]:
        """Each stretch's end and mean."""
        return [(int(end), total / count) for end, total, count in self.stretches]

    def running(self) -> list[tuple[int, float]]:
        """Each stretch's end, and the mean of all up to there."""
        sums = np.cumsum(self.stretches, 0).tolist()
        return [(end, total / count) for (end, _), (_, total, count) in zip(self.points(), sums, strict=True)]


@dataclass(frozen=True)
class OnlineScores:
    """How the predictions did as they were made, from 0 to 1, on the `n` images that came with labels.

    `unadapted_accuracy` is that of the first model on the same images. `curve` holds (images seen, accuracy
    since the point before).
    """

    online_accuracy: float
    unadapted_accuracy: float
    mean_class_accuracy: float
    n: int
    per_class: dict[str, ClassScores]
    curve: list[tuple[int, float]]


class Tally:
    """`confusion[true, predicted]` counts the labelled images, and `predicted` all of them."""

    def __init__(self, classes: Sequence[str]) -> None:
        self.classes = classes
        self.predicted = np.zeros(len(classes), np.int64)
        self.confusion = np.zeros((len(classes), len(classes)), np.int64)
        self.unadapted_correct = 0
        self.curves: dict[str, Curve] = defaultdict(Curve)
        self.losses: dict[str, Curve] = defaultdict(Curve)

    @property
    def images(self) -> int:
        """How many have been seen."""
        return int(self.predicted.sum())

    def note(self, probabilities: np.ndarray, drift: np.ndarray, losses: dict[str, float]) -> None:
        """Count one batch."""
        np.add.at(self.predicted, probabilities.argmax(1), 1)
        self.curves["confidence"].add(self.images, probabilities.max(1).mean(), len(drift))
        self.curves["drift"].add(self.images, drift.mean(), len(drift))
        for name, loss in losses.items():
            self.losses[name].add(self.images, loss, len(drift))

    def score(self, labels: np.ndarray, predicted: np.ndarray, unadapted: np.ndarray) -> None:
        """Score the batch that was noted last, from class indices."""
        np.add.at(self.confusion, (labels, predicted), 1)
        self.unadapted_correct += int((labels == unadapted).sum())
        self.curves["accuracy"].add(self.images, (labels == predicted).mean(), len(labels))
        self.curves["unadapted"].add(self.images, (labels == unadapted).mean(), len(labels))

    def scores(self) -> OnlineScores | None:
        """None as long as no image has come with a label."""
        confusion = self.confusion
        if not (n := int(confusion.sum())):
            return None
        per_class, mean_recall = class_scores(self.classes, confusion.sum(1), confusion.sum(0), confusion.diagonal())
        curve = self.curves["accuracy"].points()
        return OnlineScores(int(confusion.trace()) / n, self.unadapted_correct / n, mean_recall, n, per_class, curve)

    def state_dict(self) -> dict[str, Any]:
        """Everything, as plain values."""
        cells = self.confusion.nonzero()
        return {
            "predicted": self.predicted.tolist(),
            "confusion": [part.tolist() for part in (*cells, self.confusion[cells])],
            "unadapted_correct": self.unadapted_correct,
            "curves": {name: vars(curve) for name, curve in self.curves.items()},
            "losses": {name: vars(curve) for name, curve in self.losses.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from `state_dict`."""
        true, predicted, counts = state["confusion"]
        self.predicted[:], self.unadapted_correct = state["predicted"], state["unadapted_correct"]
        self.confusion[:] = 0
        self.confusion[true, predicted] = counts
        self.curves, self.losses = (
            defaultdict(Curve, {name: Curve(**curve) for name, curve in state[kind].items()})
            for kind in ("curves", "losses")
        )
