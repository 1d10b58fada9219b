"""Tent (Wang, Shelhamer, Liu, Olshausen and Darrell, ICLR 2021)."""

from dataclasses import dataclass

from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from dhd.data.batches.batch import Batch
from dhd.errors import DhdError
from dhd.methods.base import Losses, Setup
from dhd.methods.registry import register
from dhd.methods.settings import setting
from dhd.methods.streaming.base import StreamMethod, StreamSettings
from dhd_kernels import information_loss


@dataclass(frozen=True)
class TentSettings(StreamSettings):
    """The paper's Adam, with no decay and no warm-up."""

    backbone_rate: float = setting(1.0, fine_tuned=0.1)
    weight_decay: float = setting(0.0)
    warm_up: int = setting(0)


@register("tent")
class Tent(StreamMethod):
    """Entropy minimisation in the norm layers alone, with batch statistics (Wang et al., ICLR 2021)."""

    Settings = TentSettings
    source = "unused"
    predicts_first = True
    runs_backbone = True

    def __init__(self, setup: Setup, settings: TentSettings) -> None:
        super().__init__(setup, settings)
        network = self.network.requires_grad_(False)
        has_batch_norm = any(isinstance(layer, _BatchNorm) for layer in network.encoder.modules())
        kinds = (_BatchNorm,) if has_batch_norm else (_BatchNorm, nn.LayerNorm, nn.GroupNorm)
        for layer in network.modules():
            if isinstance(layer, kinds):
                layer.requires_grad_()
        if not any(weight.requires_grad for weight in network.parameters()):
            raise DhdError("tent trains batch, layer or group norms, and this model has none with weights.")

    def train(self, mode: bool = True) -> "Tent":
        """Only batch norm has a training mode here, so dropout stays off."""
        super().train(False)
        for layer in self.modules():
            if isinstance(layer, _BatchNorm):
                layer.train(mode)
        return self

    def losses(self, batch: Batch) -> Losses:
        entropy, _ = information_loss(self.network(batch.views.plain(batch.target)))
        return {"entropy": entropy}
