"""Shares and their intervals, from a sample whose members stand for unequal numbers of images."""

import math

import numpy as np

# The first gives a 90% interval. The second keeps that for a user who looks after each label and may stop at any.
ONCE, WATCHED = 1.645, 2.3


def effective_count(weights: np.ndarray) -> float:
    """The size of an evenly drawn sample that says as much (Kish, 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def interval(share: float, count: float, sigmas: float = ONCE) -> tuple[float, float]:
    """Wilson's (1927), for a `share` of an effective `count`. It stays useful near 0 and 1."""
    centre, scale = share * count + sigmas**2 / 2, count + sigmas**2
    spread = sigmas * math.sqrt(share * (1 - share) * count + sigmas**2 / 4)
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def growth_to_halve(share: float, count: float) -> float:
    """By what factor the sample must grow for that interval to be half as wide."""
    wanted, factor = np.ptp(interval(share, count)) / 2, 1.0
    while np.ptp(interval(share, factor * count)) > wanted:
        factor *= 1.02
    return factor


def labels_to_decide(share: float, goal: float, sigmas: float = ONCE) -> float:
    """The count at which that interval would leave out the `goal`."""
    return sigmas**2 * goal * (1 - goal) / max((share - goal) ** 2, 1e-12)


def sigmas(differences: np.ndarray, weights: np.ndarray, groups: np.ndarray, less: float = 0.0) -> float:
    """The weighted sum of paired `differences`, in standard deviations of one between two equally good models.

    Those in one of the `groups` are one piece of evidence. Their mean is taken to be so much `less`.
    """
    terms = np.bincount(groups, weights * differences)
    return float((terms.sum() - less * weights.sum()) / math.sqrt(max(float(np.square(terms).sum()), 1.0)))
