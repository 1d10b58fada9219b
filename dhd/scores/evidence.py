"""How many independent images some are worth, when those of a group may all be right or wrong together."""

import numpy as np


def running_worth(groups: np.ndarray) -> np.ndarray:
    """For the first 1, 2, ... images, Kish's effective size: their number squared, over their groups' squared sizes.

    Equal groups count once each. A group that outweighs the others lowers it further, as it does sway a mean.
    """
    order, counts = np.argsort(groups, kind="stable"), np.arange(1, len(groups) + 1)
    earlier = np.empty_like(counts)
    earlier[order] = counts - 1 - np.searchsorted(groups[order], groups[order])
    return counts**2 // (2 * earlier + 1).cumsum()


def worth(groups: np.ndarray) -> int:
    """That of them all."""
    return int(running_worth(groups)[-1]) if len(groups) else 0
