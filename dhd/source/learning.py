"""Fitting all that outlives the source, for `train` and `attach` alike."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from dhd.data.batches.samples import FittedImages
from dhd.drift.domains import Signs
from dhd.drift.updating import cross_fitted_source, source_domain
from dhd.model.embedder import Embedder
from dhd.model.memory import Memory, first_of_each_class
from dhd.model.model import Model
from dhd.model.profile import ClassStatistics, SourceProfile
from dhd.model.provenance import stamp
from dhd.scores.outputs import Outputs
from dhd.source.heads import HeadPlan, fit_source_heads
from dhd.source.split import Part, Split
from dhd.training.runtime import Runtime

_CHECK_SHARE = 0.2
# Of a larger source, this many images say enough for the source head and the class statistics.
_MOST_EMBEDDED, _FEWEST_EMBEDDED_A_CLASS = 10_000, 50
# And this many say where its classes lie, for drift.
_PLACED, _FEWEST_PLACED = 2000, 10


@dataclass(frozen=True)
class SourcePlan:
    """What is to be kept: the `heads`, a `memory` of that many images a class, and the history's first `record`."""

    heads: HeadPlan
    memory: int
    record: dict[str, Any]


def learn_source(
    model: Model,
    split: Split,
    plan: SourcePlan,
    runtime: Runtime,
    embeddings: Tensor | None = None,
    unseen: Tensor | None = None,
) -> None:
    """Give `model`, whose network is finished, its source knowledge.

    `embeddings` are the trained part's, from a frozen backbone that has not learnt from it. If it has `unseen` logits
    too, from models that had not seen the image, it is scored beside the held-out part.
    """
    embedder = Embedder(model.encoder, precision=runtime.precision)
    classes, trained, held = len(split.classes), split.trained, split.held
    counts = torch.cat([trained.labels, held.labels]).bincount(minlength=classes)

    def first(part: Part, most: int) -> Tensor:
        return first_of_each_class(part.labels, torch.full_like(counts, most))

    def signs(part: Part, outputs: Outputs) -> Signs:
        return outputs.signs(embedder.pixel_statistics(part.images))

    frozen = embeddings is not None
    if embeddings is None:
        trained = trained[first(trained, max(plan.memory, _FEWEST_EMBEDDED_A_CLASS, _MOST_EMBEDDED // classes))]
        embeddings = embedder.prepare(trained.images).embeddings()
    heads = fit_source_heads(model.network, embeddings, trained.labels, plan.heads, trained.images.origin, runtime)
    model.source.source_head, model.source.scalar_heads = heads
    model.source.statistics = ClassStatistics.measure(embeddings, trained.labels, classes)

    held_embeddings = embedder.prepare(held.images).embeddings()
    scored, labels = (held_embeddings, held.labels) if len(held) else (embeddings, trained.labels)
    outputs, placed = model.observe([scored]), first(trained, _FEWEST_PLACED) | (torch.arange(len(trained)) < _PLACED)
    trained_signs = signs(trained[placed], model.observe([embeddings[placed]]))
    held_signs = signs(held, outputs) if len(held) else None
    if frozen:
        groups = None if split.groups is None else split.groups[placed]
        domain = cross_fitted_source(classes, trained_signs, held_signs, groups)
    else:
        domain = source_domain(classes, trained_signs, held_signs)
    logits = outputs.logits
    if unseen is not None:
        logits = torch.cat([logits, unseen])
        labels = torch.cat([labels, trained.labels])
    model.source.profile = SourceProfile.measure(counts / counts.sum(), labels, logits, len(held) > 0, domain)

    checks = _drawn(model, held, held_embeddings, first(held, int(plan.memory * _CHECK_SHARE)), check=True)
    room = first_of_each_class(trained.labels, plan.memory - checks.labels.bincount(minlength=classes))
    model.source.memory = _drawn(model, trained, embeddings, room, check=False) + checks
    model.history.append({**plan.record, "images": int(counts.sum()), "memory": plan.memory, **stamp(None)})


def keep_marks(model: Model, trained: Sequence[str]) -> None:
    """Let a model that has just learnt its source know the `trained` images again, by those marks."""
    model.learnt_from = sorted(set(trained))
    model.history[0]["marked"] = len(model.learnt_from)


def _drawn(model: Model, part: Part, embeddings: Tensor, chosen: Tensor, check: bool) -> Memory:
    labels = part.labels[chosen]
    return Memory(
        images=FittedImages(part.images, model.preprocessing)[chosen.nonzero()[:, 0]],
        labels=labels,
        check=torch.full_like(labels, check, dtype=torch.bool),
        stage=torch.zeros_like(labels),
        embeddings=embeddings[chosen] if model.encoder.pretrained else None,
    )
