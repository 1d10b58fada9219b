"""A network copies a teacher on the target, and its old self on the source. Labels reach it this way alone."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dhd import processes
from dhd.data.batches.batch import Batch, mix
from dhd.methods.base import Losses, Method, Setup
from dhd.methods.settings import Schedule

_TEMPERATURE, _KEEPING = 2.0, 1.5
_PASSES, _EFFORT_IF_NEW = 10, 3
# How far a target embedding goes towards its strong view.
_DISTORTION = 0.5


@dataclass(frozen=True)
class TaughtSchedule(Schedule):
    """Beside each source batch, as many embeddings are drawn from the class statistics."""

    steps: int = 150
    lr: float = 1e-3
    source_batch: int = 16
    target_batch: int = 64

    @classmethod
    def for_a_target(cls, images: int, new_classes: bool) -> "TaughtSchedule":
        """Long enough to pass over it several times. A new class's logit has much further to go."""
        effort = _EFFORT_IF_NEW if new_classes else 1
        return cls(steps=max(effort * cls.steps, _PASSES * images // cls.target_batch), lr=effort * cls.lr)


class Taught(Method):
    """Learns `probabilities` for each target embedding. Only `new_classes` make the classifier learn too."""

    probabilities: Tensor

    def __init__(self, setup: Setup, schedule: Schedule, probabilities: Tensor, new_classes: bool) -> None:
        super().__init__(setup.network, schedule)
        self.statistics, self.original = setup.statistics, copy.deepcopy(setup.network).requires_grad_(False)
        setup.network.requires_grad_().classifier.requires_grad_(new_classes)
        self.register_buffer("probabilities", probabilities)

    def train(self, mode: bool = True) -> "Taught":
        """Stay in eval mode: batch statistics of two domains would mislead batch norm."""
        return super().train(False)

    def losses(self, batch: Batch) -> Losses:
        views = batch.views
        drawn, _ = self.statistics.sample(processes.share_of(self.schedule.source_batch))
        known = torch.cat([views.plain(drawn), views.plain(batch.source)])
        # Mixtures lie between the classes, where the original's boundaries are.
        source, target = torch.cat([known, mix(known)]), views.plain(batch.target)
        logits = self.network(torch.cat([source, target.lerp(views.strong(batch.target), _DISTORTION)]))
        kept = (self.original(source) / _TEMPERATURE).softmax(1)
        return {
            "teacher": cross_entropy(logits[len(source) :], self.probabilities[batch.indices]),
            "source": _KEEPING * _TEMPERATURE**2 * cross_entropy(logits[: len(source)] / _TEMPERATURE, kept),
        }
