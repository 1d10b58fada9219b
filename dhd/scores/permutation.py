"""Noticing that a classifier's outputs are in another order than its class names."""

import numpy as np
from scipy.optimize import linear_sum_assignment

_FEWEST_GAINED = 4


def likely_order(confusion: np.ndarray) -> list[int] | None:
    """For each output, the class it seems to stand for, or None if the given order looks right.

    The order looks wrong when at least two classes each send most of their images to another output,
    and no two to the same. A merely poor classifier scatters its errors, or piles them on one output.
    """
    # The small bonus keeps a class in its place when nothing speaks for moving it.
    _, outputs = linear_sum_assignment(confusion + 0.5 * np.eye(len(confusion)), maximize=True)
    classes = np.arange(len(confusion))
    matched = confusion[classes, outputs]
    moved = (outputs != classes) & (2 * matched > confusion.sum(1))
    if moved.sum() < 2 or matched.sum() - confusion.trace() < _FEWEST_GAINED:
        return None
    return np.argsort(outputs).tolist()
