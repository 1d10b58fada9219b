"""The default method: the double head, with terms that learn from the target and keep the source."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from dhd import processes
from dhd.data.batches.batch import Batch, mix
from dhd.devices import send
from dhd.methods.base import Losses, Setup, Stage
from dhd.methods.double_head_paper import DoubleHeadPaper, HeadSettings
from dhd.methods.registry import register
from dhd.methods.settings import setting
from dhd.methods.source import LABEL_SMOOTHING
from dhd.model.backbones.small import folded_norms
from dhd.model.tuning import Tuning
from dhd.scores.outputs import Outputs
from dhd_kernels import consistency_loss, information_loss

_TEMPERATURE = 2.0


@dataclass(frozen=True)
class DoubleHeadSettings(HeadSettings):
    """A weight of 0 turns its term off. docs/methods.md explains each.
    On a stream the small net's `lr` is 0.0003, since nothing anneals it, and its `vote` is 0."""

    lr: float = setting(2e-3, frozen=5e-4, fine_tuned=5e-4)
    backbone_rate: float = setting(1.0, fine_tuned=0.01, partial=1.0)
    source_batch: int = setting(10, frozen=32, partial=4, within=(1, 65536))
    target_batch: int = setting(32, frozen=64, fine_tuned=16, partial=8, within=(1, 65536))
    imagined: int = setting(10, frozen=64, partial=32, within=(1, 65536))
    information: float = setting(1.0, frozen=0.1, fine_tuned=0.3, partial=0.1)
    consistency: float = setting(1.0, frozen=0.2, partial=0.2)
    threshold: float = setting(0.6, frozen=0.8, fine_tuned=0.8, within=(0, 1))
    vote: float = setting(0.3, frozen=1.0, fine_tuned=1.0)
    refreshes: int = setting(3, frozen=1, fine_tuned=1, within=(1, 1000))
    distillation: float = setting(2.0, frozen=6.0)

    def for_a_stream(self, regime: Tuning) -> Self:
        return replace(self, lr=3e-4, vote=0.0) if regime is Tuning.SMALL else self


@register("double-head")
class DoubleHead(DoubleHeadPaper):
    """The default: the double head with information maximisation, consistency, the opinion and distillation."""

    Settings = DoubleHeadSettings
    selects = True
    verbs = ("adapt", "stream")
    source = "optional"
    needs_source_head = False
    shares: Tensor
    votes: Tensor

    def __init__(self, setup: Setup, settings: DoubleHeadSettings) -> None:
        super().__init__(setup, settings)
        # With the classifier fixed, features stay where the source head understands them.
        setup.network.classifier.requires_grad_(setup.new_classes)
        self.statistics, self._opinion = setup.statistics, setup.opinion
        self.original = copy.deepcopy(setup.network).requires_grad_(False)
        # The original never gives a new class, which is not to be kept.
        self._kept = setup.statistics.counts.nonzero()[:, 0].tolist() if setup.new_classes else slice(None)
        self.register_buffer("shares", None)
        self.register_buffer("votes", None)

    def train(self, mode: bool = True) -> "DoubleHead":
        """Stay in eval mode: batch statistics of a skewed or tiny target would mislead batch norm."""
        return super().train(False)

    def stages(self) -> Sequence[Stage]:
        return [Stage(refreshes=self.settings.refreshes)]

    def refresh(self, outputs: Outputs) -> None:
        self.votes = self._opinion(outputs).to(outputs.logits.device)
        self.shares = self.votes.mean(0).clamp(min=1e-4)

    def losses(self, batch: Batch) -> Losses:
        weights, views = self.settings, batch.views
        # Embeddings drawn from the class statistics stand in for the source beside the memory, or without one.
        drawn = self.statistics.sample(processes.share_of(weights.imagined))
        synthetic, synthetic_labels = (send(part, batch.labels.device) for part in drawn)
        labels = torch.cat([synthetic_labels, batch.labels])
        # Mixtures lie between the classes, where the original's boundaries are.
        mixed, mixed_synthetic = mix(views.warped(batch.source)), mix(synthetic)
        inputs = [views.strong(batch.source), views.weak(batch.target), views.strong(batch.target), mixed]
        with folded_norms(self.network.encoder):
            embeddings = self.network.encoder(torch.cat(inputs))
        features = self.network.neck(torch.cat([synthetic, embeddings, mixed_synthetic]))
        logits = self.network.classifier(features)
        source, weak, strong, between = logits.split([len(labels), len(batch.target), len(batch.target), len(labels)])
        seen = len(source) + len(weak)
        entropy, mean = information_loss(weak)
        mean = batch.average(mean)
        losses = {
            "information": weights.information * (entropy + (mean * (mean / self.shares + 1e-8).log()).sum()),
            "consistency": weights.consistency * consistency_loss(weak, strong, weights.threshold),
        }
        # A model that has seen no source has no source head, and on a stream no samples either.
        if len(labels):
            losses = {
                "task": cross_entropy(source, labels, label_smoothing=LABEL_SMOOTHING),
                **(self.double_head(features[:seen], logits[:seen], len(source)) if self.target_head else {}),
                **losses,
                "distillation": weights.distillation * self._distil(between, mixed, mixed_synthetic),
            }
        if weights.vote:
            # Images beyond those that the opinion was formed on learn from the other terms alone.
            heard = batch.indices < len(self.votes)
            votes = self.votes[batch.indices * heard] * heard[:, None]
            losses["vote"] = weights.vote * (cross_entropy(weak, votes) + cross_entropy(strong, votes))
        return losses

    def _distil(self, logits: Tensor, samples: Tensor, embeddings: Tensor) -> Tensor:
        """KL from the original's softened predictions on `samples` and then `embeddings`."""
        if len(samples):
            embeddings = torch.cat([self.original.encoder(samples), embeddings])
        taught = self.original.classifier(self.original.neck(embeddings))
        student, teacher = ((part[:, self._kept] / _TEMPERATURE).log_softmax(1) for part in (logits, taught))
        return _TEMPERATURE**2 * kl_div(student, teacher, reduction="batchmean", log_target=True)
