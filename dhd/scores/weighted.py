"""Shares and their intervals, from a sample whose members stand for unequal numbers of images."""

import math

import numpy as np
from scipy.special import betaincinv

_TAIL = 0.05


def effective_count(weights: np.ndarray) -> float:
    """The size of an evenly drawn sample that says as much (Kish, 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def interval(share: float, count: float) -> tuple[float, float]:
    """Clopper and Pearson's 90% interval, for a `share` of an effective `count` (Korn and Graubard, 1998)."""
    hits, misses = share * count, (1 - share) * count
    low = betaincinv(hits, misses + 1, _TAIL) if hits else 0
    return float(low), float(betaincinv(hits + 1, misses, 1 - _TAIL) if misses else 1)


def growth_to_halve(share: float, count: float) -> float:
    """By what factor the sample must grow for that interval to be half as wide."""
    wanted, factor = np.ptp(interval(share, count)) / 2, 1.0
    while np.ptp(interval(share, factor * count)) > wanted:
        factor *= 1.02
    return factor


def sigmas(differences: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of paired `differences`, in standard deviations of one between two equally good models."""
    terms = weights * differences
    return float(terms.sum() / math.sqrt(max(float(np.square(terms).sum()), 1e-12)))
