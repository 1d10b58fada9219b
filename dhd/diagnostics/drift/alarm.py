"""Whether a set of images has drifted, from each image's drift. Imports no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

# A familiar image's drift is uniform from 0 to 1.
_MEAN, _VARIANCE = 0.5, 1 / 12
# Two samples of one domain differ a little, which a large enough set would otherwise always detect.
_TOLERANCE = 0.05
_SIGMAS = 2.5
# How far one class's mean drift may typically lie from the others'.
_CLASS_SPREAD = 0.1


@dataclass(frozen=True)
class Drift:
    """Whether a set of images comes from outside the domains that a model knows.

    Attributes:
        drifted: Whether `score` is above `threshold`.
        score: The images' mean drift: about 0.5 for familiar images, and near 1 for strange ones.
        threshold: The highest score that chance and the class mix explain for this many images. At 1 they are too
            few to tell.
        n: The number of images.
        least_familiar: The names of the images with the highest drift, and that drift, highest first.
    """

    drifted: bool
    score: float
    threshold: float
    n: int
    least_familiar: dict[str, float]


def judge(
    names: Sequence[str], drift: np.ndarray, predicted: np.ndarray, reference: Mapping[str, Any], top: int
) -> Drift:
    """The verdict on images with that `drift` and those `predicted` classes. It names `top` of them."""
    score, limit = float(drift.mean(dtype=np.float64)), threshold(predicted, reference["images"])
    least_familiar = {names[index]: float(drift[index]) for index in np.argsort(-drift, kind="stable")[:top]}
    return Drift(score > limit, score, limit, len(drift), least_familiar)


def threshold(predicted: np.ndarray, calibration_images: float) -> float:
    """The highest mean drift that is still familiar.

    The mean of familiar images varies with the set, with the images that calibrated the scale, and with the
    classes in the set, the more so the fewer those are.
    """
    shares = np.bincount(predicted) / len(predicted)
    variance = _VARIANCE * (1 / len(predicted) + 1 / calibration_images) + _CLASS_SPREAD**2 * (shares**2).sum()
    return min(1.0, _MEAN + _TOLERANCE + _SIGMAS * math.sqrt(variance))
