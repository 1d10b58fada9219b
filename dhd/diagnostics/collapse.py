"""Collapse: a class that the target clearly has, and that a model has stopped predicting."""

from torch import Tensor

_FEWEST_IMAGES = 2
_LEAST_KEPT = 0.7


def lost_classes(original: Tensor, votes: Tensor, predicted: Tensor, classes: int) -> list[int]:
    """The classes of which `predicted` gives up over 30% of the images that `original` and `votes` agree on.

    Each class is judged alone, so a rare one counts as much as a common one. A model that always gives one
    answer has lost all the other classes whatever the vote says, since a vote can overlook a handful of images.
    """
    if len(predicted.unique()) == 1:
        return original[original != predicted].unique().tolist()
    agreed = original == votes
    anchors = original[agreed].bincount(minlength=classes)
    kept = original[agreed & (predicted == original)].bincount(minlength=classes)
    return ((anchors >= _FEWEST_IMAGES) & (kept < _LEAST_KEPT * anchors)).nonzero()[:, 0].tolist()
