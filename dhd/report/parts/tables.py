"""Class shares and confusion matrices, cut down to the classes that matter when there are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
from numpy.typing import ArrayLike

from dhd.report.words.scores import MOST_IN_A_MATRIX, commonest_mistakes
from dhd.scores.metrics import Confusion

_MOST_SHARES = 20
# This many letters fit above the columns on a phone.
_ROOM_FOR_HEADINGS = 28


def share_rows(shares: Mapping[str, ArrayLike], classes: Sequence[str]) -> dict[str, list[float]]:
    """Each class's shares. Of too many classes, those whose shares differ most, and then the largest."""
    table = np.array(list(shares.values()), float).T
    shown = np.arange(len(classes))
    if len(classes) > _MOST_SHARES:
        shown = np.lexsort((-table[:, -1], -np.ptp(table, axis=1)))[:_MOST_SHARES]
    return {classes[index]: table[index].tolist() for index in shown.tolist()}


@dataclass(frozen=True)
class Matrices:
    """Confusion matrices over the same classes.

    If any classes are `hidden`, a last row and column sum them, and `right` tells how much of the corner is correct.
    """

    names: list[str]
    hidden: int
    counts: dict[str, list[list[int]]]
    right: dict[str, list[int]]

    @property
    def letters(self) -> list[str]:
        """What stands for the names above the columns, unless they are short enough themselves."""
        return list(ascii_uppercase[: len(self.names)]) if sum(map(len, self.names)) > _ROOM_FOR_HEADINGS else []


def matrices(confusions: Mapping[str, Confusion], classes: Sequence[str]) -> Matrices:
    """All the classes if they are few, or else those in the last matrix's commonest mistakes."""
    shown = list(classes)
    if len(classes) > MOST_IN_A_MATRIX:
        *_, last = confusions.values()
        confused = [name for true, predicted, _ in commonest_mistakes(last) for name in (true, predicted)]
        largest = sorted(last, key=lambda name: -sum(last[name].values()))
        shown = list(dict.fromkeys([*confused, *largest]))[: MOST_IN_A_MATRIX - 2]
    places, size = {name: place for place, name in enumerate(shown)}, len(shown) + (len(shown) < len(classes))
    counts = {side: [[0] * size for _ in range(size)] for side in confusions}
    right = {side: [0] * size for side in confusions}
    for side, confusion in confusions.items():
        for true, row in confusion.items():
            right[side][places.get(true, -1)] += row.get(true, 0)
            for predicted, count in row.items():
                counts[side][places.get(true, -1)][places.get(predicted, -1)] += count
    return Matrices(shown, len(classes) - len(shown), counts, right)
