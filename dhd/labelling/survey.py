"""What is known of a target's images before any label: two opinions on each, and how alike they are."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional

from dhd.model.model import Model
from dhd.model.profile import ClassStatistics
from dhd.model.voting import vote_on
from dhd.scores.outputs import Outputs

_NEIGHBOURS, _ONWARD = 10, 0.95
# The kernel's parts: direction, walks among neighbours, the classifier's logits, and what all images share.
_DIRECTION, _WALKS, _LOGITS, _SHARED = 0.7, 0.3, 0.1, 0.1
# Near-duplicates lie within this part of the usual distance to the last of an image's neighbours.
_NEAR = 0.3


@dataclass(frozen=True)
class Survey:
    """For n images: the `vote`'s probabilities, the classifier's `logits`, and the `cosines` [n, n] between them."""

    vote: Tensor
    logits: Tensor
    cosines: Tensor

    @classmethod
    def of(cls, model: Model, outputs: Outputs) -> "Survey":
        """`outputs` are those of `model`'s present weights."""
        points, held = outputs.points, vote_on(model, outputs)
        if model.encoder.pretrained:
            statistics = model.source.statistics
            if not statistics.known:
                statistics = ClassStatistics.measure(points, outputs.predicted, len(model.classes))
            points = statistics.standardiser(torch.ones(()))(points)
        points = functional.normalize(points - points.mean(0))
        return cls(held.probabilities, held.logits, points @ points.T)

    def __len__(self) -> int:
        return len(self.vote)

    @cached_property
    def kernel(self) -> Tensor:
        """[n, n]: how much a mistake on one image says about another."""
        links = torch.zeros_like(self.cosines).scatter_(1, self._nearest.indices, 1.0)
        links = links + links.T
        scale = links.sum(1).rsqrt()
        walks = torch.linalg.inv(torch.eye(len(self)) - _ONWARD * scale[:, None] * links * scale)
        scale = walks.diagonal().rsqrt()
        logits = self.logits - self.logits.mean(1, keepdim=True)
        logits = logits - logits.mean(0)
        agreement = logits @ logits.T / (logits.square().sum(1).mean() + 1e-12)
        return _DIRECTION * self.cosines + _WALKS * scale[:, None] * walks * scale + _LOGITS * agreement + _SHARED

    @cached_property
    def smoother(self) -> Tensor:
        """[n, n]: ridge regression on all the images, as a matrix that maps their values to its fit."""
        gram = self.cosines + _SHARED
        return torch.linalg.solve(gram + torch.eye(len(self)), gram)

    @cached_property
    def groups(self) -> Tensor:
        """For each image, the first image that it is a near-duplicate of, which is mostly itself."""
        usual = float((1 - self._nearest.values[:, -1].clamp(min=-1)).median())
        near = (1 - self.cosines <= _NEAR**2 * usual + 1e-5).fill_diagonal_(True)
        groups = torch.full((len(self),), -1)
        for index in range(len(self)):
            if groups[index] < 0:
                groups[near[index] & (groups < 0)] = index
        return groups

    @cached_property
    def _nearest(self) -> torch.return_types.topk:
        return self.cosines.clone().fill_diagonal_(-2).topk(max(1, min(_NEIGHBOURS, len(self) - 1)))
