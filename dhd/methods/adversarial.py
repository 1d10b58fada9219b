"""One discriminator behind a gradient reversal layer: DANN, CDAN and MDD."""

import math
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup
from dhd.methods.registry import register
from dhd.methods.replay import AlignmentSettings, Replay
from dhd.methods.settings import setting
from dhd.model.heads import ScalarHead, two_layer_head
from dhd_kernels import mdd_loss, scalar_head_loss


@dataclass(frozen=True)
class ReversalSettings(AlignmentSettings):
    """The features get the discriminator's gradient times `-reversal * tanh(step / ramp)`."""

    reversal: float = setting(1.0)
    ramp: int = setting(200, frozen=50, within=(1, math.inf))

    def reversed(self, features: Tensor, step: int) -> Tensor:
        """The same values, with that gradient."""
        return features.detach() - self.reversal * math.tanh(step / self.ramp) * (features - features.detach())


@register("dann")
class Dann(Replay):
    """A discriminator tells the domains apart by their features (Ganin et al., JMLR 2016)."""

    Settings = ReversalSettings
    verbs = ("adapt", "stream")
    kind: ClassVar[str] = "dann"

    def __init__(self, setup: Setup, settings: ReversalSettings) -> None:
        super().__init__(setup, settings)
        self.discriminator = ScalarHead(self.kind, setup.features, setup.classes)

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        scores = self.discriminator(self.settings.reversed(features, self.steps_done), logits)
        on_source, on_target = self.domain_losses(scores, logits, batch)
        return {"domain": (on_source + on_target) / 2}

    def domain_losses(self, scores: Tensor, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The binary cross-entropy on each side."""
        return scalar_head_loss(scores, num_source=batch.num_source)


@dataclass(frozen=True)
class CdanSettings(ReversalSettings):
    """With `entropy`, confident samples weigh more in the discriminator's loss."""

    entropy: bool = setting(False)


@register("cdan")
class Cdan(Dann):
    """DANN on the product of features and prediction (Long et al., NeurIPS 2018)."""

    Settings = CdanSettings
    kind = "cdan"

    def domain_losses(self, scores: Tensor, logits: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        if not self.settings.entropy:
            return super().domain_losses(scores, logits, batch)
        weights = 1 + (-torch.special.entr(logits.detach().float().softmax(1)).sum(1)).exp()

        def weighted(sign: int, rows: slice) -> Tensor:
            return (weights[rows] * softplus(sign * scores[rows, 0])).mean() / batch.average(weights[rows].mean())

        return weighted(-1, slice(batch.num_source)), weighted(1, slice(batch.num_source, None))


@dataclass(frozen=True)
class MddSettings(ReversalSettings):
    """`margin` weighs the source's term. The paper calls it γ."""

    reversal: float = setting(0.1)
    margin: float = setting(4.0)


@register("mdd")
class Mdd(Replay):
    """A second classifier agrees on the source and disagrees on the target (Zhang et al., ICML 2019)."""

    Settings = MddSettings
    verbs = ("adapt", "stream")

    def __init__(self, setup: Setup, settings: MddSettings) -> None:
        super().__init__(setup, settings)
        self.target_head: nn.Module = two_layer_head(setup.features, setup.classes)

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        head = self.target_head(self.settings.reversed(features, self.steps_done))
        on_source, on_target = mdd_loss(logits, head, num_source=batch.num_source, eps=1e-6)
        return {"disparity": self.settings.margin * on_source + on_target}
