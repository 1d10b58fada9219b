"""DINE (Liang, Hu, Feng and He, CVPR 2022): a new network from the model's predictions alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import kl_div

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Losses, Setup, Stage
from dhd.methods.information import information_maximisation
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.model.network import Network
from dhd.scores.outputs import Outputs

REFRESHES = 10
_MIXUP = 0.3


@dataclass(frozen=True)
class DineSettings(Schedule):
    """The bank of predictions keeps `momentum` of itself at each tenth of the distillation."""

    target_batch: int = setting(64, within=(1, 65536))
    momentum: float = setting(0.6, within=(0, 1))


def distillation_losses(network: Network, batch: Batch, bank: Tensor, temperature: float = 1.0) -> Losses:
    """KL from the `bank` of probabilities, information maximisation, and consistency under mixup."""
    inputs, mixup = batch.views.weak(batch.target), batch.mixup(_MIXUP)
    logits, mixed = network(inputs).float(), network(mixup(inputs)).float()
    taught = kl_div((logits / temperature).log_softmax(1), bank[batch.indices], reduction="batchmean")
    return {
        "distillation": temperature**2 * taught,
        "information": information_maximisation(logits),
        "mixup": kl_div(mixed.log_softmax(1), mixup(logits.detach().softmax(1)), reduction="batchmean"),
    }


@register("dine")
class Dine(Adaptation):
    """A new network distils the model's top predictions, and then sharpens them (Liang et al., CVPR 2022)."""

    Settings = DineSettings
    source = "unused"
    replaces_network = True
    bank: Tensor | None
    last_predicted: Tensor | None
    settled: Tensor

    def __init__(self, setup: Setup, settings: DineSettings) -> None:
        super().__init__(setup, settings)
        self.register_buffer("bank", None)
        self.register_buffer("last_predicted", None)
        self.register_buffer("settled", torch.tensor(False))

    def stages(self) -> Sequence[Stage]:
        return [Stage("distil", refreshes=REFRESHES), Stage("sharpen", refreshes=REFRESHES)]

    def begin(self) -> None:
        if self.stage == "distil":
            self.network.forget()

    def refresh(self, outputs: Outputs) -> None:
        if self.stage == "sharpen":
            self.settled.fill_(self.last_predicted is not None and self.last_predicted.equal(outputs.predicted))
            self.last_predicted = outputs.predicted
        elif self.bank is None:
            top, classes = outputs.confidence[:, None], outputs.logits.shape[1]
            self.bank = ((1 - top) / (classes - 1)).repeat(1, classes).scatter(1, outputs.predicted[:, None], top)
        else:
            self.bank = outputs.logits.softmax(1).lerp(self.bank, self.settings.momentum)

    @property
    def converged(self) -> bool:
        return self.stage == "sharpen" and bool(self.settled)

    def losses(self, batch: Batch) -> Losses:
        if self.stage == "sharpen":
            return {"information": information_maximisation(self.network(batch.views.weak(batch.target)))}
        assert self.bank is not None
        return distillation_losses(self.network, batch, self.bank)
