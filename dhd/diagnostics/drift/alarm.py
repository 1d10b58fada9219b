"""Whether a set of images has drifted, from each image's drift. Imports no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any

import numpy as np

# An image is unfamiliar above this drift, as one familiar image in twenty is.
UNFAMILIAR = 0.95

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
        unfamiliar_share: The share of the images whose drift is above 0.95. It is about 0.05 for familiar ones.
        causes: What has changed, in a few words each, with the likeliest first.
        class_shares: The share of the images that each class is predicted for.
    """

    drifted: bool
    score: float
    threshold: float
    n: int
    least_familiar: dict[str, float]
    unfamiliar_share: float = math.nan
    causes: list[str] = field(default_factory=list)
    class_shares: dict[str, float] = field(default_factory=dict)

    @property
    def too_few(self) -> bool:
        """Whether the images, or those that calibrated the model, are too few to tell."""
        return self.threshold >= 1 and not self.drifted


def judge(
    names: Sequence[str],
    drift: np.ndarray,
    predicted: np.ndarray,
    reference: Mapping[str, Any],
    top: int,
    classes: Sequence[str] = (),
    false_alarms: float | None = None,
) -> Drift:
    """The verdict on images with that `drift` and those `predicted` classes. It names `top` of them."""
    sigmas = _SIGMAS if false_alarms is None else -NormalDist().inv_cdf(false_alarms)
    score, limit = float(drift.mean(dtype=np.float64)), threshold(predicted, reference["images"], sigmas)
    least_familiar = {names[index]: float(drift[index]) for index in np.argsort(-drift, kind="stable")[:top]}
    shares = dict(zip(classes, (np.bincount(predicted, minlength=len(classes)) / len(drift)).tolist(), strict=False))
    causes = ["unfamiliar images"] * (score > limit)
    unfamiliar = float((drift > UNFAMILIAR).mean())
    return Drift(score > limit, score, limit, len(drift), least_familiar, unfamiliar, causes, shares)


def threshold(predicted: np.ndarray, calibration_images: float, sigmas: float = _SIGMAS) -> float:
    """The highest mean drift that is still familiar.

    The mean of familiar images varies with the set, with the images that calibrated the scale, and with the
    classes in the set, the more so the fewer those are.
    """
    shares = np.bincount(predicted) / len(predicted)
    variance = _VARIANCE * (1 / len(predicted) + 1 / calibration_images) + _CLASS_SPREAD**2 * (shares**2).sum()
    return min(1.0, _MEAN + _TOLERANCE + sigmas * math.sqrt(variance))
