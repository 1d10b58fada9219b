"""The paper's +KD and +SL rows: Algorithm 1 for two thirds of the steps, and then a stage on the target alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from dhd.data.batch import Batch
from dhd.diagnostics.outputs import Outputs
from dhd.methods.base import Losses, Setup, Stage
from dhd.methods.dine import REFRESHES, distillation_losses
from dhd.methods.double_head_paper import DoubleHeadPaper, PaperSettings
from dhd.methods.registry import register
from dhd.methods.self_training import SelfTrainingSettings, self_training_losses
from dhd.methods.settings import setting

_ALGORITHM_1 = Stage(share=2)


@dataclass(frozen=True)
class DistilledSettings(PaperSettings):
    """The teacher is a bank of predictions at `temperature`, which keeps `momentum` of itself at each refresh."""

    steps: int = setting(2250, frozen=600, fine_tuned=1500, within=(1, math.inf))
    temperature: float = setting(2.0, within=(0.01, 100))
    momentum: float = setting(0.6, within=(0, 1))


@register("double-head-kd")
class DoubleHeadDistilled(DoubleHeadPaper):
    """double-head-paper, finished by distilling its own predictions as DINE does."""

    Settings = DistilledSettings
    bank: Tensor | None

    def __init__(self, setup: Setup, settings: DistilledSettings) -> None:
        super().__init__(setup, settings)
        self.register_buffer("bank", None)

    def stages(self) -> Sequence[Stage]:
        return [_ALGORITHM_1, Stage("finish", refreshes=REFRESHES)]

    def refresh(self, outputs: Outputs) -> None:
        softened = (outputs.logits / self.settings.temperature).softmax(1)
        self.bank = softened if self.bank is None else softened.lerp(self.bank, self.settings.momentum)

    def losses(self, batch: Batch) -> Losses:
        if self.bank is None:
            return super().losses(batch)
        return distillation_losses(self.network, batch, self.bank, self.settings.temperature)


@dataclass(frozen=True)
class SelfTrainedSettings(SelfTrainingSettings, PaperSettings):
    """Those of both methods."""

    steps: int = setting(2250, frozen=600, fine_tuned=1500, within=(1, math.inf))


@register("double-head-sl")
class DoubleHeadSelfTrained(DoubleHeadPaper):
    """double-head-paper, finished by self-training."""

    Settings = SelfTrainedSettings

    def stages(self) -> Sequence[Stage]:
        return [_ALGORITHM_1, Stage("finish")]

    def losses(self, batch: Batch) -> Losses:
        if self.stage == "finish":
            return self_training_losses(self.network, batch, self.settings.threshold)
        return super().losses(batch)
