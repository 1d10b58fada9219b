"""The search for the head that attains Equation 17's supremum, on features that stay as they are."""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dhd.data.batches.augment import EmbeddingViews
from dhd.data.batches.batch import Batch, Feed
from dhd.methods.base import Losses, Method
from dhd.methods.settings import Schedule
from dhd.model.heads import two_layer_head
from dhd.model.model import Model
from dhd.model.network import Network
from dhd.scores.disparity import HeadLogits
from dhd.training.loop import fit
from dhd.training.runtime import Runtime
from dhd_kernels import mdd_loss

STEPS = 500
_LR, _BATCH = 3e-3, 64


@dataclass(frozen=True)
class Sides:
    """The features of both domains. The source's `labels` only balance the batches."""

    source: Tensor
    labels: Tensor
    target: Tensor


class DiscrepancyHead(Method):
    """A new head `f'` that, with `gamma` times the source head, follows the classifier on the source alone."""

    def __init__(self, model: Model, gamma: float, steps: int) -> None:
        assert model.source.source_head is not None
        fixed = nn.ModuleList([model.network.classifier, model.source.source_head])
        classifier, source_head = copy.deepcopy(fixed).requires_grad_(False).eval()
        schedule = Schedule(steps=steps, lr=_LR, weight_decay=0, source_batch=_BATCH, target_batch=_BATCH)
        super().__init__(Network(nn.Identity(), nn.Identity(), classifier), schedule)
        self.source_head, self.gamma = source_head, gamma
        self.head = two_layer_head(model.features, len(model.classes))

    def train(self, mode: bool = True) -> "DiscrepancyHead":
        self.head.train(mode)
        return self

    def losses(self, batch: Batch) -> Losses:
        features = batch.views.plain(torch.cat([batch.source, batch.target]))
        # The ramp has no gradient where the head is wrong, so cross-entropy stands in for it, as in Equation 13.
        heads = self.head(features), self.source_head(features)
        on_source, on_target = mdd_loss(self.network(features), *heads, batch.num_source, self.gamma, eps=0.0)
        return {"disparity": on_source + on_target}

    @torch.no_grad()
    def logits(self, features: Tensor, gamma: float) -> HeadLogits:
        """What the three heads say of `features`, with the source head weighted by `gamma`."""
        features = features.to(next(self.head.parameters()).device)
        return HeadLogits(self.network(features), self.head(features), gamma * self.source_head(features))


def fit_discrepancy_head(model: Model, sides: Sides, gamma: float, steps: int, runtime: Runtime) -> DiscrepancyHead:
    """Train one, drawing from torch's generator."""
    head = DiscrepancyHead(model, gamma, steps)
    feed = Feed("the discrepancy", EmbeddingViews(runtime.device), sides.source, sides.labels, sides.target)
    fit(head, feed, runtime, "Estimating the discrepancy")
    return head
