"""The network behind a frozen backbone, as the copy of a logistic regression."""

import torch
from torch import Tensor

from dhd.data.batches.augment import EmbeddingViews
from dhd.data.batches.batch import Feed
from dhd.methods.settings import Schedule
from dhd.methods.source import Teaching
from dhd.model.encoder import Encoder
from dhd.model.network import Network, fresh_network
from dhd.model.profile import ClassStatistics
from dhd.scores.logistic import cross_fitted, fit_logistic
from dhd.source.split import Split
from dhd.training.loop import fit
from dhd.training.runtime import Runtime

# The teacher is copied under this much noise, in the embeddings' own deviations.
_NOISE = 1.5
# With fewer held-out images than this, the teacher's images are scored too, by cross-fitting.
_ENOUGH_HELD_OUT = 1000
# That speaks for the network only if it gives this share of the teacher's answers.
_FAITHFUL = 0.97


def taught_network(
    encoder: Encoder, embeddings: Tensor, split: Split, settings: Schedule, runtime: Runtime
) -> tuple[Network, Tensor | None]:
    """The network for the trained part's `embeddings`, and perhaps their logits as if each had been held out."""
    labels, classes, width = split.trained.labels, len(split.classes), embeddings.shape[1]
    standardise = ClassStatistics.measure(embeddings, labels, classes).standardiser(encoder.emphasis(width))
    rows = standardise(embeddings)
    teacher = fit_logistic(rows, labels, classes)
    network = fresh_network(encoder, width, classes, standardise).to(runtime.device)
    noise = _NOISE * float(rows.square().mean().sqrt()) / standardise.scale
    method = Teaching(network.on_embeddings(), settings, lambda some: teacher(standardise(some)), noise)
    fit(
        method,
        Feed(split.trained.images.origin, EmbeddingViews(runtime.device), embeddings, labels),
        runtime,
        "Training",
    )
    with torch.no_grad():
        copied = network.on_embeddings()(embeddings.to(runtime.device)).argmax(1).cpu() == teacher(rows).argmax(1)
    if split.groups is None or not 0 < len(split.held) < _ENOUGH_HELD_OUT or copied.float().mean() < _FAITHFUL:
        return network, None
    return network, cross_fitted(rows, labels, classes, split.groups)
