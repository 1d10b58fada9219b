"""ConDA (Taufique, Jahan and Savakis, arXiv 2103.11056, 2021)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup, Update
from dhd.methods.information import entropy_and_diversity
from dhd.methods.registry import register
from dhd.methods.settings import setting
from dhd.methods.shot import cluster_labels
from dhd.methods.streaming.base import StreamMethod, StreamSettings
from dhd.model.memory import first_of_each_class


@dataclass(frozen=True)
class CondaSettings(StreamSettings):
    """The buffer has `slots` images a class. `repeats` are epochs over it and the batch, and `weight` is that
    of the cross-entropy with the clusters' labels."""

    lr: float = setting(3e-4)
    backbone_rate: float = setting(1.0, fine_tuned=0.01)
    repeats: int = setting(2, within=(1, 1000))
    slots: int = setting(4)
    weight: float = setting(0.5)


@register("conda")
class Conda(StreamMethod):
    """SHOT's labels with mixup, on each batch and a buffer that KEEPS target images (Taufique et al., 2021)."""

    Settings = CondaSettings
    source = "unused"
    keeps_images = True
    kept: Tensor | None

    def __init__(self, setup: Setup, settings: CondaSettings) -> None:
        super().__init__(setup, settings)
        self.network.classifier.requires_grad_(False)
        self.classes = setup.classes
        self.register_buffer("kept", None)
        self.joined = self.labels = self.confidence = self.order = torch.empty(0)

    def meet(self, batch: Batch) -> None:
        self.joined = batch.target if self.kept is None else torch.cat([batch.target, self.kept.cpu()])
        parts = self.joined.split(self.settings.target_batch)
        features = torch.cat([self.network.features(batch.views.plain(part)) for part in parts])
        probabilities = self.network.classifier(features).softmax(1)
        self.labels = cluster_labels(features, probabilities).cpu()
        self.confidence = probabilities.cpu().gather(1, self.labels[:, None])[:, 0]

    def updates(self) -> Sequence[Update]:
        parts = math.ceil(len(self.joined) / self.settings.target_batch)
        return [partial(self._on_part, part, parts) for part in range(parts)]

    def _on_part(self, part: int, parts: int, batch: Batch) -> Losses:
        if part == 0:
            self.order = torch.randperm(len(self.joined))
        chosen, blend = self.order.tensor_split(parts)[part], batch.mixup(1.0)
        logits = self.network(blend(batch.views.weak(self.joined[chosen])))
        labels = blend(one_hot(self.labels[chosen], self.classes).float()).to(logits.device)
        entropy, diversity = entropy_and_diversity(logits)
        return {
            "entropy": entropy,
            "diversity": math.log(self.classes) - diversity,
            "clusters": self.settings.weight * cross_entropy(logits, labels),
        }

    def leave(self, batch: Batch) -> None:
        """Each class keeps its most confident new samples, and random old ones where those are too few."""
        new = len(batch.target)
        ranking = torch.cat(
            [self.confidence[:new].argsort(descending=True), new + torch.randperm(len(self.joined) - new)]
        )
        slots = torch.full((self.classes,), self.settings.slots)
        self.kept = self.joined[ranking[first_of_each_class(self.labels[ranking], slots)]]
        self.joined = self.labels = self.confidence = self.order = torch.empty(0)
