"""CroDoBo (Yang, Gao, Chen, Xu, Shrivastava and Ramaiah, "Burn After Reading", ECCV 2022)."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch.nn.functional import cross_entropy

from dhd.data.batch import Batch
from dhd.methods.base import Losses, Setup, Update
from dhd.methods.information import entropy_and_diversity
from dhd.methods.registry import register
from dhd.methods.settings import setting
from dhd.methods.streaming.base import StreamMethod, StreamSettings
from dhd_kernels import consistency_loss


@dataclass(frozen=True)
class CrodoboSettings(StreamSettings):
    """Draft."""

    lr: float = setting(8e-4)
    learners: int = setting(2, within=(1, 64))
    threshold: float = setting(0.95, within=(0, 1))
    diversity: float = setting(0.4)


@register("crodobo")
class Crodobo(StreamMethod):
    """Learners on their own source batches teach each other (Yang et al., ECCV 2022)."""

    Settings = CrodoboSettings

    def __init__(self, setup: Setup, settings: CrodoboSettings) -> None:
        super().__init__(setup, settings)
        self.peers.extend(copy.deepcopy(self.network) for _ in range(settings.learners - 1))

    def updates(self) -> Sequence[Update]:
        return [self._on_source, self._on_target]

    def _on_source(self, batch: Batch) -> Losses:
        learners = [self.network, *self.peers]
        lots = zip(learners, batch.source.chunk(len(learners)), batch.labels.chunk(len(learners)), strict=True)
        return {"task": sum(cross_entropy(one(batch.views.weak(images)), labels) for one, images, labels in lots)}

    def _on_target(self, batch: Batch) -> Losses:
        learners = [self.network, *self.peers]
        weak, strong = batch.views.weak(batch.target), batch.views.strong(batch.target)
        w = [one(weak) for one in learners]
        total = 0
        for k, one in enumerate(learners):
            e, d = entropy_and_diversity(w[k])
            total = total + e - 0.4 * d + consistency_loss(w[k - 1], one(strong), self.settings.threshold)
        return {"target": total}
