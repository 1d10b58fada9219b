"""Algorithm 1 of Shen, Ji, Ma and Gao, "Continual Domain Adversarial Adaptation via Double-Head
Discriminators" (AISTATS 2024), with the corrections that docs/methods.md lists."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dhd.data.batch import Batch
from dhd.methods.base import Adaptation, Losses, Setup
from dhd.methods.settings import Schedule, setting
from dhd.model.heads import frozen, two_layer_head
from dhd_kernels import mdd_loss


@dataclass(frozen=True)
class PaperSettings(Schedule):
    """`beta` weighs the adversarial loss, and `gamma` the source head within it."""

    beta: float = setting(0.05)
    gamma: float = setting(0.2)


class DoubleHeadPaper(Adaptation):
    """Memory replay, and features that fool a target head and the frozen source head together."""

    Settings = PaperSettings

    def __init__(self, setup: Setup, settings: PaperSettings) -> None:
        super().__init__(setup, settings)
        self.source_head = setup.source_head.requires_grad_(False)
        self.target_head: torch.nn.Module = two_layer_head(setup.features, setup.classes)
        self.beta, self.gamma = settings.beta, settings.gamma

    def losses(self, batch: Batch) -> Losses:
        inputs = torch.cat([batch.views.strong(batch.source), batch.views.weak(batch.target)])
        features = self.network.features(inputs)
        logits = self.network.classifier(features)
        task = cross_entropy(logits[: batch.num_source], batch.labels)
        return {"task": task, **self.double_head(features, logits, batch.num_source)}

    def double_head(self, features: Tensor, logits: Tensor, num_source: int) -> Losses:
        """The two sides of the game, on source rows followed by target rows."""
        # The target head learns to tell the memory from the target ...
        on_source, on_target = mdd_loss(logits, self.target_head(features.detach()), num_source=num_source)
        # ... and the target's features learn to fool it and the source head together.
        target = features[num_source:]
        _, fooled = mdd_loss(
            logits[num_source:], frozen(self.target_head)(target), self.source_head(target), gamma=self.gamma
        )
        return {"head": on_source + on_target, "adversarial": -self.beta * fooled}
