"""The two phases that need the source: the task network, and then the source head."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from dhd.data.batches.batch import Batch, mix
from dhd.methods.base import Losses, Method
from dhd.methods.settings import Schedule
from dhd.model.heads import ScalarHead
from dhd.model.network import Network
from dhd_kernels import mdd_loss, scalar_head_loss

LABEL_SMOOTHING = 0.1
_PENALTY, _PENALTY_POWER = 0.1, 6


class SourceTraining(Method):
    """Cross-entropy on the harsh view, or on the weak one where a pretrained backbone is fine-tuned."""

    def __init__(self, network: Network, schedule: Schedule, harsh: bool) -> None:
        super().__init__(network, schedule)
        self.harsh = harsh

    def losses(self, batch: Batch) -> Losses:
        view = batch.views.harsh if self.harsh else batch.views.weak
        return {"task": cross_entropy(self.network(view(batch.source)), batch.labels, label_smoothing=LABEL_SMOOTHING)}


class Teaching(Method):
    """The network copies a `teacher` of embeddings, around and between the source's.

    On the labels themselves it would learn a few hundred images by heart. `noise` is each entry's deviation.
    """

    def __init__(
        self, network: Network, schedule: Schedule, teacher: Callable[[Tensor], Tensor], noise: Tensor
    ) -> None:
        super().__init__(network, schedule)
        self.teacher, self.noise = teacher, noise

    def losses(self, batch: Batch) -> Losses:
        rows = mix(batch.views.plain(batch.source))
        rows = rows + self.noise * torch.randn_like(rows)
        return {"task": mse_loss(self.network(rows), self.teacher(rows))}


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
        return self.head_losses(features, logits)

    def head_losses(self, features: Tensor, logits: Tensor) -> Losses:
        """From the frozen network's outputs on source samples."""
        agreement, _ = mdd_loss(logits, self.source_head(features), num_source=len(logits))
        return {"source_head": agreement}


class ScalarHeadTraining(SourceHeadTraining):
    """Algorithm 2's one-class head (HRN; Hu et al., NeurIPS 2020): −log σ(h(z)) + 0.1 · ‖∇h(z)‖⁶."""

    source_head: ScalarHead

    def head_losses(self, features: Tensor, logits: Tensor) -> Losses:
        inputs = self.source_head.condition(features, logits).requires_grad_()
        scores = self.source_head.layers(inputs)
        (slopes,) = torch.autograd.grad(scores.sum(), inputs, create_graph=True)
        familiar, _ = scalar_head_loss(scores, num_source=len(scores))
        return {"familiar": familiar, "slope": _PENALTY * slopes.square().sum(1).pow(_PENALTY_POWER // 2).mean()}
