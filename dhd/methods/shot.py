"""SHOT (Liang, Hu and Feng, ICML 2020), and its two black-box forms (Liang et al., CVPR 2022)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize, one_hot, pad

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Losses, Setup, Stage
from dhd.methods.information import information_maximisation
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.scores.outputs import Outputs


@dataclass(frozen=True)
class ShotSettings(Schedule):
    """`weight` is that of the cross-entropy with the clusters' labels."""

    target_batch: int = setting(64, within=(1, 65536))
    weight: float = setting(0.3)


def cluster_labels(features: Tensor, probabilities: Tensor) -> Tensor:
    """Each row's nearest class centroid by cosine, with centroids from `probabilities` and then from that answer."""
    vectors, classes = normalize(pad(features.float(), (0, 1), value=1.0)), probabilities.shape[1]
    weights, labels = probabilities.float(), probabilities.argmax(1)
    for _ in range(2):
        similarity = vectors @ normalize(weights.T @ vectors).T
        labels = similarity.masked_fill(labels.bincount(minlength=classes) == 0, -torch.inf).argmax(1)
        weights = one_hot(labels, classes).float()
    return labels


@register("shot")
class Shot(Adaptation):
    """Information maximisation and clustered labels under a frozen classifier (Liang et al., ICML 2020)."""

    Settings = ShotSettings
    source = "unused"
    labels: Tensor

    def __init__(self, setup: Setup, settings: ShotSettings) -> None:
        super().__init__(setup, settings)
        self.epochs = settings.steps * min(1, settings.target_batch / setup.images)
        self.register_buffer("labels", None)

    def stages(self) -> Sequence[Stage]:
        return [Stage("shot", refreshes=math.ceil(self.epochs))]

    def begin(self) -> None:
        self.network.classifier.requires_grad_(False)

    def refresh(self, outputs: Outputs) -> None:
        self.labels = cluster_labels(outputs.features, outputs.logits.softmax(1))

    def losses(self, batch: Batch) -> Losses:
        logits = self.network(batch.views.weak(batch.target))
        clusters = self.settings.weight * cross_entropy(logits, self.labels[batch.indices])
        return {"information": information_maximisation(logits), "clusters": clusters}


@register("hd-shot")
class HardShot(Shot):
    """A new network learns the model's predicted classes, and then runs SHOT."""

    replaces_network = True
    weights: Tensor

    def __init__(self, setup: Setup, settings: ShotSettings) -> None:
        super().__init__(setup, settings)
        self.register_buffer("weights", None)

    def stages(self) -> Sequence[Stage]:
        return [Stage("copy", refreshes=1), Stage("shot", refreshes=math.ceil(self.epochs / 2))]

    def begin(self) -> None:
        if self.stage == "copy":
            self.network.forget()
        else:
            super().begin()

    def refresh(self, outputs: Outputs) -> None:
        if self.stage == "copy":
            self.labels, self.weights = outputs.predicted, self.trust(outputs)
        else:
            super().refresh(outputs)

    def trust(self, outputs: Outputs) -> Tensor:
        """The weight of each of the model's predictions."""
        return torch.ones_like(outputs.confidence)

    def losses(self, batch: Batch) -> Losses:
        if self.stage != "copy":
            return super().losses(batch)
        logits = self.network(batch.views.weak(batch.target))
        errors = cross_entropy(logits, self.labels[batch.indices], reduction="none")
        return {"copy": (self.weights[batch.indices] * errors).mean()}


@register("sd-shot")
class SoftShot(HardShot):
    """As hd-shot, with each predicted class weighted by its probability."""

    def trust(self, outputs: Outputs) -> Tensor:
        return outputs.confidence
