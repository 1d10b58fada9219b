"""The target's class shares, which are estimated and never assumed equal."""

import math

from torch import Tensor

# Predictions on a balanced target stray about this far from equal shares through their errors alone.
_SLACK = 0.1
_FULLY_SKEWED = 0.4


def class_shares(predicted: Tensor, classes: int) -> Tensor:
    """The share of each class among class indices."""
    return predicted.bincount(minlength=classes) / len(predicted)


def skew(predicted: Tensor, classes: int) -> float:
    """0 if the predictions could come from balanced classes, rising to 1 where they clearly do not.

    It is their total variation from equal shares, less what errors and a sample of this size explain.
    """
    distance = float((class_shares(predicted, classes) - 1 / classes).abs().sum()) / 2
    by_chance = math.sqrt(classes / (2 * math.pi * len(predicted)))
    return min(1.0, max(0.0, (distance - _SLACK - by_chance) / _FULLY_SKEWED))
