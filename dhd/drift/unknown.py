"""The target images that look like no class, and the groups that they form."""

import torch
from torch import Tensor

from dhd.drift.domains import KnownDomains, Signs, unit

_NEIGHBOURS = 10
# In the source's standard deviations: how much farther from the classes than the nearest quarter of the target.
_FAR = 2.5
# By this share of its distance from the second class, a known image is nearer to the first.
_CLEAR_LEAD = 0.2
# Two clusters stay apart once the mean cosine between them, about the target's centre, is below this.
_ALIKE = 0.25
_SMALLEST_GROUP = 5


def like_no_class(known: KnownDomains, signs: Signs) -> Tensor:
    """[n]: which images lie, with their nearest neighbours, far from every class and clearly nearer to none.

    A new camera moves all images away from the classes, so far is measured from the target's own nearer images.
    """
    count, usable = len(signs.predicted), known.by_distance
    if count < 2 * _NEIGHBOURS or not usable.any():
        return torch.zeros(count, dtype=torch.bool)
    centred = _centred(signs.embeddings)
    neighbours = (centred @ centred.T).topk(_NEIGHBOURS).indices
    distances = known.standardised(signs)[:, usable, 1].amin(1)[neighbours].mean(1)
    cosines = (unit(signs.embeddings) @ known.directions[usable].mT).amax(0)[neighbours].mean(1)
    first, second = cosines.topk(2).values.T
    return (distances > _FAR + distances.quantile(0.25).relu()) & (first - second < _CLEAR_LEAD * (1 - second))


def unknown_groups(known: KnownDomains, signs: Signs) -> list[Tensor]:
    """The positions of those images in groups of similar ones: the largest first, each from its most typical image."""
    from sklearn.cluster import AgglomerativeClustering

    positions = like_no_class(known, signs).nonzero()[:, 0]
    if len(positions) < _SMALLEST_GROUP:
        return []
    rows = _centred(signs.embeddings)[positions]
    clustering = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1 - _ALIKE)
    numbers = torch.from_numpy(clustering.fit_predict((1 - rows @ rows.T).numpy()))
    members = (numbers == number for number in numbers.bincount().argsort(descending=True, stable=True))
    groups = (positions[one][(rows[one] @ rows[one].mean(0)).argsort(descending=True)] for one in members)
    return [group for group in groups if len(group) >= _SMALLEST_GROUP]


def _centred(embeddings: Tensor) -> Tensor:
    return unit(unit(embeddings) - unit(embeddings).mean(0))
