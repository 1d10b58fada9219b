"""Drawing the images to label with known chances, and the weights that undo those chances."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhd.labelling.hearing import Hearing
from dhd.opinion.company import Company
from dhd.opinion.correcting import Labels

# This part of the draws goes evenly to all images, which bounds the weights. The rest leans to the doubtful ones.
_EVEN, _LEANING = 0.4, 3
# Each predicted class gets at least this part of an equal share.
_LEAST_SHARE = 0.5
_SETTLED = 1e-9


def worth(hearing: Hearing, labels: Labels, aside: Sequence[int] = ()) -> np.ndarray:
    """How much each image is worth labelling: 0 for the `labels` so far, those set `aside`, and their near copies."""
    opinion, scores = hearing.unlabelled.given(labels), hearing.witnesses[0].scores
    best, groups = opinion.probabilities.double().clamp(min=1e-300).log().topk(2), hearing.copies
    doubt = (_ranks((best.values[:, 1] - best.values[:, 0]).numpy()) / len(groups)) ** _LEANING
    closed = torch.isin(groups, groups[[*labels.places.tolist(), *aside]]).numpy()
    values = (_EVEN + (1 - _EVEN) * doubt / doubt.mean()) * ~closed
    assert scores is not None
    # The opinion may have drowned a rare class that the model itself sees.
    for predicted in best.indices[:, 0].numpy(), scores.argmax(1).numpy():
        totals = np.bincount(predicted, values)
        least = _LEAST_SHARE * totals.sum() / max(1, np.count_nonzero(totals))
        values = values * np.maximum(1, least / totals.clip(min=_SETTLED))[predicted]
    return values


def _ranks(values: np.ndarray) -> np.ndarray:
    """From 1, with the mean rank for equal values. Importing SciPy's would take seconds."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right") + 1) / 2


def chances(values: np.ndarray, count: int) -> np.ndarray:
    """In proportion to `values` and at most 1, such that they sum to `count` if there are so many."""
    certain = np.zeros(len(values), bool)
    while True:
        scaled = np.where(certain, 1, values * (count - certain.sum()) / max(values[~certain].sum(), _SETTLED))
        if scaled.max(initial=0) <= 1:
            return scaled
        certain |= scaled >= 1


def draw(company: Company, values: np.ndarray, count: int, seed: int, copies: Tensor | None = None) -> list[int]:
    """Up to `count` images in a random order, so that the first few are a fair sample too. No two are near-duplicates.

    This is the local pivotal method (Grafström, Lundström and Schelin, 2012). Neighbours compete for their joint
    chance, which spreads the sample and leaves each image's chance as it was.
    """
    generator, groups = np.random.default_rng(seed), (company.groups if copies is None else copies).numpy()
    left, cosines = (
        chances(np.bincount(groups, values, len(groups)), count),
        (company.directions @ company.directions.T).numpy(),
    )
    while (undecided := (left > _SETTLED) & (left < 1 - _SETTLED)).sum() > 1:
        one = generator.choice(np.flatnonzero(undecided))
        undecided[one] = False
        other = np.where(undecided, cosines[one], -2).argmax()
        high = min(1, left[one] + left[other])
        low = left[one] + left[other] - high
        left[[one, other]] = (high, low) if generator.random() * (high - low) < left[one] - low else (low, high)
    members = (values * (groups == group) for group in generator.permutation(np.flatnonzero(left > 0.5)))
    return [int(generator.choice(len(groups), p=own / own.sum())) for own in members]


def label_weights(hearing: Hearing) -> np.ndarray:
    """How many images each of its labels stands for: as was noted, or else round by round. A stale one, for none."""
    labels, rounds, fresh = hearing.labels, hearing.given.rounds, ~hearing.stale
    noted = torch.full((len(rounds),), torch.nan) if hearing.given.weights is None else hearing.given.weights
    found = (noted.double().nan_to_num() * fresh).numpy()
    for number in rounds[fresh & noted.isnan()].unique():
        own = (rounds == number) & fresh & noted.isnan()
        found[own.numpy()] = weights(
            worth(hearing, labels.only((rounds < number) | ~fresh)), labels.places[own].numpy()
        )
    return found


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
