"""Learning from one's own confident predictions."""

import math
from dataclasses import dataclass

from dhd.data.batches.batch import Batch
from dhd.methods.base import Adaptation, Losses
from dhd.methods.registry import register
from dhd.methods.settings import Schedule, setting
from dhd.model.network import Network
from dhd_kernels import consistency_loss

# A source trained with label smoothing is seldom surer than 0.9, which is the usual threshold.
THRESHOLD = 0.8


@dataclass(frozen=True)
class SelfTrainingSettings(Schedule):
    """A prediction becomes a label if its probability reaches `threshold`."""

    steps: int = setting(400, frozen=200, fine_tuned=1000, within=(1, math.inf))
    lr: float = setting(2e-4)
    target_batch: int = setting(32, frozen=64, within=(1, 65536))
    threshold: float = setting(THRESHOLD, within=(0, 1))


def self_training_losses(network: Network, batch: Batch, threshold: float) -> Losses:
    """The mean over all samples of 1[max p ≥ threshold] · CE(ŷ, p)."""
    logits = network(batch.views.weak(batch.target))
    return {"self_training": consistency_loss(logits, logits, threshold)}


@register("self-training")
class SelfTraining(Adaptation):
    """Cross-entropy with each batch's own confident predictions (Lee, ICML Workshop 2013)."""

    Settings = SelfTrainingSettings
    source = "unused"

    def losses(self, batch: Batch) -> Losses:
        return self_training_losses(self.network, batch, self.settings.threshold)
