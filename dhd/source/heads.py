"""Fitting the frozen heads that stand in for the source."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dhd.data.batches.augment import EmbeddingViews
from dhd.data.batches.batch import Feed
from dhd.errors import DhdError, did_you_mean
from dhd.methods.settings import Schedule
from dhd.methods.source import ScalarHeadTraining, SourceHeadTraining
from dhd.model.heads import SCALAR_KINDS, ScalarHead, two_layer_head
from dhd.model.network import Network
from dhd.training.loop import fit
from dhd.training.runtime import Runtime

HEAD_LR = 5e-4
_KINDS = ("margin", *SCALAR_KINDS)
_EPOCHS, _FEWEST_STEPS, _MOST_STEPS, _BATCH = 5, 200, 2000, 64


@dataclass(frozen=True)
class HeadPlan:
    """Which scalar heads to fit beside the margin head, and how. 0 `epochs` means 5, within a range of steps."""

    scalar: tuple[str, ...] = ()
    lr: float = HEAD_LR
    epochs: int = 0

    def schedule(self, images: int) -> Schedule:
        """For that many source images."""
        usual = min(_MOST_STEPS, max(_FEWEST_STEPS, _EPOCHS * images // _BATCH))
        steps = math.ceil(self.epochs * images / _BATCH) or usual
        return Schedule(steps=steps, lr=self.lr, weight_decay=0, source_batch=_BATCH)


def scalar_kinds(source_heads: str | Iterable[str]) -> tuple[str, ...]:
    """The scalar kinds among a user's names. The margin head is always fitted, since the default method needs it."""
    names = source_heads.split(",") if isinstance(source_heads, str) else source_heads
    chosen = {name.strip().lower() for name in names} - {""}
    if unknown := min(chosen - set(_KINDS), default=None):
        raise DhdError(
            f"source_heads takes any of {', '.join(_KINDS)}, not {unknown!r}.{did_you_mean(unknown, _KINDS)}"
        )
    return tuple(kind for kind in SCALAR_KINDS if kind in chosen)


def fit_source_heads(
    network: Network, embeddings: Tensor, labels: Tensor, plan: HeadPlan, origin: str, runtime: Runtime
) -> tuple[nn.Module, nn.ModuleDict]:
    """The margin head and the scalar heads of a finished `network`. `labels` only balance the batches."""
    network = network.on_embeddings().eval()
    with torch.no_grad():
        features = network.features(embeddings[:1].to(runtime.device))
        width, classes = features.shape[1], network.classifier(features).shape[1]
    feed, schedule = Feed(origin, EmbeddingViews(runtime.device), embeddings, labels), plan.schedule(len(labels))
    margin_head, scalar_heads = two_layer_head(width, classes), nn.ModuleDict()
    fit(SourceHeadTraining(network, schedule, margin_head), feed, runtime, "Fitting the source head")
    for kind in plan.scalar:
        scalar_heads[kind] = ScalarHead(kind, width, classes)
        fit(ScalarHeadTraining(network, schedule, scalar_heads[kind]), feed, runtime, f"Fitting the {kind} head")
    return margin_head, scalar_heads
