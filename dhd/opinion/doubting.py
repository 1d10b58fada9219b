"""When a settled opinion may be worse than the answers that it came from."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dhd.opinion.company import Company
from dhd.opinion.constants import Constants
from dhd.opinion.witness import mean_of

_TINY = 1e-12


class Signs(NamedTuple):
    """What speaks for and against an opinion.

    Attributes:
        changed: The share of the answers that it changes, which is the most that it can lose.
        crowding: The share of the commonest class, as the mean of that among those answers and among its own.
        largest: That among its own.
        moved: The most that it takes from one class's share.
        explained: The share of the scores' variance that lies between those answers' classes.
        agreement: The correlation of an image's scores with its neighbours'.
        foreign: How much more of the space's variance its plain clusters explain than of the scores'.
    """

    changed: float
    crowding: float
    largest: float
    moved: float
    explained: float
    agreement: float
    foreign: float

    @classmethod
    def of(cls, answers: Tensor, settled: Tensor, scores: Tensor, company: Company, rounds: int) -> "Signs":
        """From the first witness's `answers` and the `settled` ones, as class indices, and the standard `scores`."""
        counts, classes, points = company.counts, scores.shape[1], company.directions
        changed = mean_of((answers != settled)[:, None], counts)
        first, members = (one_hot(one, classes) * counts for one in (answers, settled))
        before, after = (one.sum(0) / counts.sum() for one in (first, members))
        shares = (before.max() + after.max()) / 2, after.max(), (before - after).max()
        variance = scores.square().mean() + _TINY
        linked = company.nearest(torch.ones_like(counts)).mean() + _TINY
        agreement = (scores * company.nearest(scores)).mean() / linked / variance
        for _ in range(rounds):  # k-means, with no whitening and no scores to hold it.
            centres = members.T @ points / (members.sum(0)[:, None] + _TINY)
            nearness = (2 * points @ centres.T - centres.square().sum(1)).where(members.any(0), -torch.inf)
            members = one_hot(nearness.argmax(1), classes) * counts
        foreign = _explained(points, members) - _explained(scores, members)
        return cls(*map(float, (changed, *shares, _explained(scores, first), agreement, foreign)))

    def doubt(self, constants: Constants, told: bool) -> str | None:
        """Clusters that differ more in the space than in the scores are of something else, such as the camera.

        Settling takes most of a class's lead for the classifier's bias, which is wrong where the class really is
        common. That risk is worth taking only if neighbours share much more of the scores than the answers have used,
        and the more so the more the answers crowd. Even then a few large clusters may be the looks of one class, so
        among those only a little may move. Being `told` the shares ends that doubt.
        """
        if self.foreign > constants.most_foreign:
            return "misleading_clusters"
        risky = self.crowding + constants.by_explained * self.explained - self.agreement > constants.most_risk
        splits = self.largest > constants.most_crowding and self.moved > constants.most_moved
        return "unknown_shares" if self.changed > constants.few_changed and (risky or splits) and not told else None


def _explained(rows: Tensor, members: Tensor) -> Tensor:
    counts = members.sum(1, keepdim=True)
    rows = rows - mean_of(rows, counts)
    between = ((members.T @ rows).square().sum(1) / (members.sum(0) + _TINY)).sum()
    return between / ((counts * rows.square()).sum() + _TINY)
