"""NLL-OT and NLL-KL, two baselines of Liang et al. (CVPR 2022): a new network learns labels that are kept balanced."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cross_entropy

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Losses, Setup, Stage
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.scores.outputs import Outputs

_SHARPNESS = 25
_MOST_SCALINGS, _TOLERANCE = 1000, 1e-3


@dataclass(frozen=True)
class RelabellingSettings(Schedule):
    """The target is labelled `rounds` times: first by the model, and then by the new network."""

    target_batch: int = setting(64, within=(1, 65536))
    rounds: int = setting(4, within=(1, 1000))


class Relabelling(Adaptation):
    """Labelling the whole target alternates with cross-entropy on those labels."""

    Settings = RelabellingSettings
    source = "unused"
    replaces_network = True
    labels: Tensor

    def __init__(self, setup: Setup, settings: RelabellingSettings) -> None:
        super().__init__(setup, settings)
        self.register_buffer("labels", None)

    def stages(self) -> Sequence[Stage]:
        return [Stage(refreshes=self.settings.rounds)]

    def begin(self) -> None:
        self.network.forget()

    def refresh(self, outputs: Outputs) -> None:
        # On the CPU, since Apple's GPUs have no float64.
        self.labels = self.relabel(outputs.logits.cpu().double().log_softmax(1)).to(outputs.logits.device)

    def relabel(self, log_probabilities: Tensor) -> Tensor:
        """A class, or a probability for each class, for every target image."""
        raise NotImplementedError

    def losses(self, batch: Batch) -> Losses:
        return {"labels": cross_entropy(self.network(batch.views.weak(batch.target)), self.labels[batch.indices])}


@register("nll-ot")
class NllOt(Relabelling):
    """A new network learns labels that optimal transport spreads evenly (after Asano et al., ICLR 2020)."""

    def relabel(self, log_probabilities: Tensor) -> Tensor:
        images, classes = log_probabilities.shape
        # Sinkhorn's scaling, in logarithms since the 25th power of a small probability underflows.
        plan = (_SHARPNESS * log_probabilities).log_softmax(1)
        for _ in range(_MOST_SCALINGS):
            excess = plan.logsumexp(0) - math.log(images / classes)
            if excess.abs().max() < _TOLERANCE:
                break
            plan = (plan - excess).log_softmax(1)
        return plan.argmax(1)


@register("nll-kl")
class NllKl(Relabelling):
    """A new network learns soft labels that are pulled towards even shares (after Zhang et al., BMVC 2021)."""

    def relabel(self, log_probabilities: Tensor) -> Tensor:
        return (log_probabilities - log_probabilities.logsumexp(0) / 2).softmax(1).float()
