"""Drawing the images to label with known chances, and the weights that undo those chances."""

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from dhd.labelling.survey import Survey
from dhd.labelling.teacher import taught

# This part of the draws goes evenly to all images, which bounds the weights. The rest leans to the doubtful ones.
_EVEN, _LEANING = 0.4, 3
# Each predicted class gets at least this part of an equal share.
_LEAST_SHARE = 0.5
_SETTLED = 1e-9


def worth(survey: Survey, places: Tensor, labels: Tensor, classes: int) -> np.ndarray:
    """How much each image is worth labelling, given the `labels` at `places`: 0 for those and their near-duplicates."""
    probabilities = taught(survey, places, labels, classes) if len(places) else survey.vote
    best = probabilities.double().clamp(min=1e-300).log().topk(2)
    doubt = (rankdata((best.values[:, 1] - best.values[:, 0]).numpy()) / len(survey)) ** _LEANING
    values = (_EVEN + (1 - _EVEN) * doubt / doubt.mean()) * ~torch.isin(survey.groups, survey.groups[places]).numpy()
    predicted = best.indices[:, 0].numpy()
    totals = np.bincount(predicted, values)
    least = _LEAST_SHARE * totals.sum() / max(1, np.count_nonzero(totals))
    return values * np.maximum(1, least / totals.clip(min=_SETTLED))[predicted]


def chances(values: np.ndarray, count: int) -> np.ndarray:
    """In proportion to `values` and at most 1, such that they sum to `count` if there are so many."""
    certain = np.zeros(len(values), bool)
    while True:
        scaled = np.where(certain, 1, values * (count - certain.sum()) / max(values[~certain].sum(), _SETTLED))
        if scaled.max(initial=0) <= 1:
            return scaled
        certain |= scaled >= 1


def draw(survey: Survey, values: np.ndarray, count: int, seed: int) -> list[int]:
    """Up to `count` images in a random order, so that the first few are a fair sample too. No two are near-duplicates.

    This is the local pivotal method (Grafström, Lundström and Schelin, 2012). Neighbours compete for their joint
    chance, which spreads the sample and leaves each image's chance as it was.
    """
    generator, groups = np.random.default_rng(seed), survey.groups.numpy()
    left, cosines = chances(np.bincount(groups, values, len(survey)), count), survey.cosines.numpy()
    while (undecided := (left > _SETTLED) & (left < 1 - _SETTLED)).sum() > 1:
        one = generator.choice(np.flatnonzero(undecided))
        undecided[one] = False
        other = np.where(undecided, cosines[one], -2).argmax()
        high = min(1, left[one] + left[other])
        low = left[one] + left[other] - high
        left[[one, other]] = (high, low) if generator.random() * (high - low) < left[one] - low else (low, high)
    members = (values * (groups == group) for group in generator.permutation(np.flatnonzero(left > 0.5)))
    return [int(generator.choice(len(survey), p=own / own.sum())) for own in members]


def weights(values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """How many images each of one round's `places` stands for, with a mean of 1.

    The round is taken for a mixture of images from `draw` and images picked evenly at random, in the proportion
    that makes it likeliest. So no file has to say where its labels came from.
    """
    drawn = chances(values, len(places))
    density = drawn[places] * np.count_nonzero(values) / max(drawn.sum(), _SETTLED)
    even = np.linspace(0, 1, 21)[:, None]
    mixtures = (even + (1 - even) * density).clip(min=_SETTLED)
    inverse = 1 / mixtures[np.log(mixtures).sum(1).argmax()]
    return inverse / inverse.mean()
