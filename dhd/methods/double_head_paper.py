"""Algorithm 1 of Shen, Ji, Ma and Gao, "Continual Domain Adversarial Adaptation via Double-Head
Discriminators" (AISTATS 2024), with the corrections that docs/methods.md lists."""

from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup
from dhd.methods.registry import register
from dhd.methods.replay import AlignmentSettings, Replay
from dhd.methods.settings import Schedule, setting
from dhd.model.heads import frozen, two_layer_head
from dhd_kernels import mdd_loss


@dataclass(frozen=True)
class HeadSettings(Schedule):
    """`beta` weighs the adversarial loss, and `gamma` the source head within it."""

    beta: float = setting(0.05)
    gamma: float = setting(0.2)


@dataclass(frozen=True)
class PaperSettings(AlignmentSettings, HeadSettings):
    """`as_printed` undoes the corrections: both terms reach the features, γ is on the target head, and the
    logarithm is not shifted."""

    lr: float = setting(1e-3, frozen=3e-3)
    beta: float = setting(0.05, frozen=0.3)
    as_printed: bool = setting(False)


@register("double-head-paper")
class DoubleHeadPaper(Replay):
    """Replay, and features that fool a target head and the frozen source head together (Shen et al., AISTATS 2024)."""

    Settings: ClassVar[Any] = PaperSettings
    needs_source_head = True

    def __init__(self, setup: Setup, settings: HeadSettings) -> None:
        super().__init__(setup, settings)
        if setup.source_head is not None:
            self.source_head = setup.source_head.requires_grad_(False)
            self.target_head: nn.Module = two_layer_head(setup.features, setup.classes)
            self.beta, self.gamma = settings.beta, settings.gamma

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        game = self._as_printed if self.settings.as_printed else self.double_head
        return game(features, logits, batch.num_source)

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

    def _as_printed(self, features: Tensor, logits: Tensor, num_source: int) -> Losses:
        head = mdd_loss(logits, self.target_head(features.detach()), num_source=num_source, eps=0.0)
        heads = self.source_head(features), frozen(self.target_head)(features)
        fooled = mdd_loss(logits, *heads, num_source=num_source, gamma=self.gamma, eps=0.0)
        return {"head": head[0] + head[1], "adversarial": -self.beta * (fooled[0] + fooled[1])}
