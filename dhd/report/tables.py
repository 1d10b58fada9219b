"""Class shares and confusion matrices, cut down to the classes that matter when there are many."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import numpy as np
from numpy.typing import ArrayLike

_MOST_SHARES, _MOST_CONFUSED = 20, 12
_LONGEST_HEADING = 3


def share_rows(shares: Mapping[str, ArrayLike], classes: Sequence[str]) -> dict[str, list[float]]:
    """Each class's shares. Of too many classes, those whose shares differ most, and then the largest."""
    table = np.array(list(shares.values()), float).T
    shown = np.arange(len(classes))
    if len(classes) > _MOST_SHARES:
        shown = np.lexsort((-table[:, -1], -np.ptp(table, axis=1)))[:_MOST_SHARES]
    return {classes[index]: table[index].tolist() for index in shown.tolist()}


def recall_rows(recalls: Mapping[str, Mapping[str, float]]) -> dict[str, list[float]]:
    """Each class's recalls, for the classes that the last of them finds least."""
    *_, last = recalls.values()
    return {name: [one[name] for one in recalls.values()] for name in sorted(last, key=last.__getitem__)[:_MOST_SHARES]}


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
        return list(ascii_uppercase[: len(self.names)]) if max(map(len, self.names)) > _LONGEST_HEADING else []


def matrices(confusions: Mapping[str, np.ndarray], classes: Sequence[str]) -> Matrices:
    """All the classes if they are few, or else those in the last matrix's commonest mistakes."""
    shown = list(range(len(classes)))
    if len(classes) > _MOST_CONFUSED:
        shown = _most_confused(list(confusions.values())[-1], _MOST_CONFUSED - 2)
    group = np.full(len(classes), len(shown))
    group[shown] = range(len(shown))
    members = np.eye(group.max() + 1, dtype=np.int64)[group]
    return Matrices(
        names=[classes[index] for index in shown],
        hidden=len(classes) - len(shown),
        counts={name: (members.T @ counts @ members).tolist() for name, counts in confusions.items()},
        right={name: (counts.diagonal() @ members).tolist() for name, counts in confusions.items()},
    )


def _most_confused(counts: np.ndarray, most: int) -> list[int]:
    mistakes = counts - np.diag(counts.diagonal())
    pairs = np.argwhere(mistakes)[np.argsort(-mistakes[mistakes > 0], kind="stable")]
    largest = np.argsort(-counts.sum(1), kind="stable")
    return list(dict.fromkeys([*pairs.ravel().tolist(), *largest.tolist()]))[:most]
