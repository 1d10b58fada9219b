"""How far chance and the class mix can take a set of familiar images. Imports no torch."""

import math
from statistics import NormalDist

import numpy as np

from dhd.drift.reference import USUAL_IMAGE

# A familiar image's drift is uniform from 0 to 1.
(_, _MEAN, _TAIL), _VARIANCE = USUAL_IMAGE, 1 / 12
# Two samples of one domain differ a little, which a large enough set would otherwise always detect.
_MEAN_TOLERANCE, _TAIL_TOLERANCE, _SHARES_TOLERANCE = 0.05, 0.01, 0.05
# How many images' worth of those usual figures goes into a class's own.
_PRIOR = 2.0


def sigmas(rate: float) -> float:
    """How many standard deviations a normal variable exceeds at that rate."""
    return -NormalDist().inv_cdf(rate)


def mean_limit(counts: np.ndarray, class_drift: np.ndarray, rate: float) -> float:
    """The mean drift that a set with those class `counts` exceeds at that `rate`, in a domain with `class_drift`."""
    expected, worth = _expected(counts, class_drift[:, 0], class_drift[:, 1], _MEAN)
    return min(1.0, expected + _MEAN_TOLERANCE + sigmas(rate) * math.sqrt(_VARIANCE * (1 / counts.sum() + 1 / worth)))


def tail_limit(counts: np.ndarray, class_drift: np.ndarray, rate: float) -> float:
    """The same for its share of unfamiliar images. Their number is beta-binomial, since their rate is estimated."""
    expected, worth = _expected(counts, class_drift[:, 0], class_drift[:, 2], _TAIL)
    expected, images = min(expected + _TAIL_TOLERANCE, 1), int(counts.sum())
    yes, no, found = expected * worth + 0.5, (1 - expected) * worth + 0.5, np.arange(images)
    # Each probability over the one before it.
    steps = np.log((images - found) * (found + yes) / ((found + 1) * (images - found - 1 + no)))
    logs = np.concatenate([[0], steps.cumsum()])
    below = np.exp(logs - logs.max()).cumsum()
    return int(np.searchsorted(below, (1 - rate) * below[-1])) / images


def other_shares(counts: np.ndarray, known: np.ndarray, rate: float) -> bool:
    """Whether some class's share of a set with those `counts` differs from its share of the `known` counts."""
    # On this scale a share's variance depends on the number of images alone.
    difference = np.arcsin(np.sqrt(counts / counts.sum())) - np.arcsin(np.sqrt(known / known.sum()))
    error = math.sqrt(1 / counts.sum() + 1 / known.sum()) / 2
    return bool(np.abs(difference).max() > _SHARES_TOLERANCE + sigmas(rate / (2 * len(counts))) * error)


def _expected(counts: np.ndarray, images: np.ndarray, sums: np.ndarray, usual: float) -> tuple[float, float]:
    """The mean for this class mix, from each class's `images` and their `sums`, and how many images it rests on."""
    shares, images = counts / counts.sum(), images + _PRIOR
    return float(shares @ ((sums + _PRIOR * usual) / images)), float(1 / (shares**2 / images).sum())
