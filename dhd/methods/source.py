"""The two phases that need the source: the task network, and then the source head."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from dhd.data.batch import Batch
from dhd.methods.base import Losses, Method
from dhd.methods.settings import Schedule
from dhd.model.network import Network
from dhd_kernels import mdd_loss

LABEL_SMOOTHING = 0.1


class SourceTraining(Method):
    """Cross-entropy on the harsh view, or on the weak one where a pretrained backbone is fine-tuned."""

    def __init__(self, network: Network, schedule: Schedule, harsh: bool) -> None:
        super().__init__(network, schedule)
        self.harsh = harsh

    def losses(self, batch: Batch) -> Losses:
        view = batch.views.harsh if self.harsh else batch.views.weak
        return {"task": cross_entropy(self.network(view(batch.source)), batch.labels, label_smoothing=LABEL_SMOOTHING)}


class SourceHeadTraining(Method):
    """Equation 14 of Shen et al. (2024): the source head learns the frozen network's predictions."""

    def __init__(self, network: Network, schedule: Schedule, source_head: nn.Module) -> None:
        super().__init__(network, schedule)
        self.source_head = source_head

    def train(self, mode: bool = True) -> "SourceHeadTraining":
        self.source_head.train(mode)
        return self

    def losses(self, batch: Batch) -> Losses:
        with torch.no_grad():
            features = self.network.features(batch.views.plain(batch.source))
            logits = self.network.classifier(features)
        agreement, _ = mdd_loss(logits, self.source_head(features), num_source=batch.num_source)
        return {"source_head": agreement}
