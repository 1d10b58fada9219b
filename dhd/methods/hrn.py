"""Algorithm 2 of Shen et al. (AISTATS 2024): the double head with scalar discriminators."""

from dataclasses import dataclass

from torch import Tensor, nn

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup
from dhd.methods.double_head_paper import HeadSettings
from dhd.methods.registry import register
from dhd.methods.replay import AlignmentSettings, Replay
from dhd.methods.settings import setting
from dhd.model.heads import ScalarHead, frozen
from dhd_kernels import scalar_head_loss


@dataclass(frozen=True)
class HrnSettings(AlignmentSettings, HeadSettings):
    """Algorithm 2 adds the two heads as they are, which is a `gamma` of 1."""

    beta: float = setting(0.3)
    gamma: float = setting(1.0)


@register("hrn-dann")
class HrnDann(Replay):
    """DANN with a frozen one-class source head beside the discriminator (Shen et al., AISTATS 2024)."""

    Settings = HrnSettings
    scalar_head = "dann"

    def __init__(self, setup: Setup, settings: HrnSettings) -> None:
        super().__init__(setup, settings)
        self.source_head = setup.scalar_heads[self.scalar_head].requires_grad_(False)
        self.target_head: nn.Module = ScalarHead(self.scalar_head, setup.features, setup.classes)
        self.gamma = settings.gamma

    def alignment(self, features: Tensor, logits: Tensor, batch: Batch) -> Losses:
        head = scalar_head_loss(self.target_head(features.detach(), logits), num_source=batch.num_source)
        heads = frozen(self.target_head)(features, logits), self.source_head(features, logits)
        fooled = scalar_head_loss(*heads, num_source=batch.num_source, gamma=self.gamma)
        return {"head": head[0] + head[1], "adversarial": -self.settings.beta * (fooled[0] + fooled[1])}


@register("hrn-cdan")
class HrnCdan(HrnDann):
    """CDAN with a frozen one-class source head beside the discriminator (Shen et al., AISTATS 2024)."""

    scalar_head = "cdan"
