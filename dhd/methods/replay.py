"""Replay of labelled source samples, which most methods add a term to, and entropy minimisation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Losses, Update
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.methods.source import LABEL_SMOOTHING
from dhd_kernels import information_loss

_VIEWS = ("plain", "weak", "strong")


@dataclass(frozen=True)
class ReplaySettings(Schedule):
    """The views say how each side of a batch is augmented, and `smoothing` is that of the source's labels."""

    steps: int = setting(400, frozen=200, fine_tuned=1000, within=(1, math.inf))
    target_batch: int = setting(32, frozen=64, within=(1, 65536))
    source_view: str = setting("strong", frozen="weak", fine_tuned="weak", choices=_VIEWS)
    target_view: str = setting("weak", choices=_VIEWS)
    smoothing: float = setting(LABEL_SMOOTHING, within=(0, 1))

    def source_inputs(self, batch: Batch) -> Tensor:
        """The labelled samples in their view."""
        return getattr(batch.views, self.source_view)(batch.source)

    def target_inputs(self, batch: Batch) -> Tensor:
        """The unlabelled samples in their view."""
        return getattr(batch.views, self.target_view)(batch.target)

    def task_loss(self, logits: Tensor, batch: Batch) -> Tensor:
        """The cross-entropy of the labelled samples, which are the first rows of `logits`."""
        return cross_entropy(logits[: batch.num_source], batch.labels, label_smoothing=self.smoothing)


@dataclass(frozen=True)
class AlignmentSettings(ReplaySettings):
    """With `apart`, each side passes through the network on its own, so that batch norm centres each domain."""

    apart: bool = setting(False, frozen=True)


@register("replay")
class Replay(Adaptation):
    """Cross-entropy on the memory, with the target seen only by batch norm."""

    Settings: ClassVar[Any] = AlignmentSettings

    def losses(self, batch: Batch) -> Losses:
        sides = [self.settings.source_inputs(batch), self.settings.target_inputs(batch)]
        passes = sides if self.settings.apart else [torch.cat(sides)]
        features = torch.cat([self.network.features(inputs) for inputs in passes])
        logits = self.network.classifier(features)
        return {"task": self.settings.task_loss(logits, batch), **self.alignment(features, logits, batch)}

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        """What a subclass adds, from `batch.num_source` source rows followed by the target's."""
        return {}


@dataclass(frozen=True)
class EntropySettings(ReplaySettings):
    """`weight` is that of the entropy."""

    weight: float = setting(0.1)


@register("ent")
class Entropy(Adaptation):
    """A step on the source, then one on the target's entropy (Grandvalet and Bengio, NeurIPS 2004)."""

    Settings = EntropySettings
    verbs = ("adapt", "stream")

    def updates(self) -> Sequence[Update]:
        return [self._on_source, self._on_target]

    def _on_source(self, batch: Batch) -> Losses:
        return {"task": self.settings.task_loss(self.network(self.settings.source_inputs(batch)), batch)}

    def _on_target(self, batch: Batch) -> Losses:
        entropy, _ = information_loss(self.network(self.settings.target_inputs(batch)))
        return {"entropy": self.settings.weight * entropy}
