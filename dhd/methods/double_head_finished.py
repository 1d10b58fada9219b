"""The paper's +KD and +SL rows: Algorithm 1 for two thirds of the steps, and then a stage on the target alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from dhd.data.batches.batch import Batch
from dhd.methods.base import Losses, Setup, Stage
from dhd.methods.dine import REFRESHES, distillation_losses
from dhd.methods.double_head_paper import DoubleHeadPaper, PaperSettings
from dhd.methods.registry import register
from dhd.methods.self_training import THRESHOLD, self_training_losses
from dhd.methods.settings import setting
from dhd.scores.outputs import Outputs


@dataclass(frozen=True)
class FinishSettings(PaperSettings):
    """The last stage, which no source label holds in place, learns at `finish_rate` times `lr`."""

    steps: int = setting(600, frozen=300, fine_tuned=1500, within=(1, math.inf))
    finish_rate: float = setting(0.2, frozen=0.05)


class Finished(DoubleHeadPaper):
    """Algorithm 1, and then a stage named "finish" with `refreshes` readings of the whole target."""

    refreshes = 0

    def stages(self) -> Sequence[Stage]:
        return [Stage(share=2), Stage("finish", refreshes=self.refreshes)]

    def begin(self) -> None:
        if self.stage == "finish":
            self.schedule = replace(self.settings, lr=self.settings.finish_rate * self.settings.lr)


@dataclass(frozen=True)
class DistilledSettings(FinishSettings):
    """The teacher is a bank of predictions at `temperature`, which keeps `momentum` of itself at each refresh."""

    temperature: float = setting(2.0, within=(0.01, 100))
    momentum: float = setting(0.6, within=(0, 1))


@register("double-head-kd")
class DoubleHeadDistilled(Finished):
    """double-head-paper, finished by distilling its own predictions as DINE does."""

    Settings = DistilledSettings
    refreshes = REFRESHES
    bank: Tensor | None

    def __init__(self, setup: Setup, settings: DistilledSettings) -> None:
        super().__init__(setup, settings)
        self.register_buffer("bank", None)

    def refresh(self, outputs: Outputs) -> None:
        softened = (outputs.logits / self.settings.temperature).softmax(1)
        self.bank = softened if self.bank is None else softened.lerp(self.bank, self.settings.momentum)

    def losses(self, batch: Batch) -> Losses:
        if self.bank is None:
            return super().losses(batch)
        return distillation_losses(self.network, batch, self.bank, self.settings.temperature)


@dataclass(frozen=True)
class SelfTrainedSettings(FinishSettings):
    """A prediction becomes a label if its probability reaches `threshold`."""

    threshold: float = setting(THRESHOLD, within=(0, 1))


@register("double-head-sl")
class DoubleHeadSelfTrained(Finished):
    """double-head-paper, finished by self-training."""

    Settings = SelfTrainedSettings

    def losses(self, batch: Batch) -> Losses:
        if self.stage == "finish":
            return self_training_losses(self.network, batch, self.settings.threshold)
        return super().losses(batch)
