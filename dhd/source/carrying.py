"""Carrying what a model knows of its source over to adapted weights."""

from dataclasses import replace

import torch

from dhd.data.batches.samples import FittedImages
from dhd.drift.tally import FEWEST_IMAGES
from dhd.drift.unknown import like_no_class
from dhd.drift.updating import DomainUpdate, target_domain
from dhd.judging.referee import Candidate
from dhd.judging.verdict import Change
from dhd.model.embedder import Prepared
from dhd.model.memory import Memory, first_of_each_class
from dhd.model.model import Model
from dhd.source.heads import HeadPlan, fit_source_heads
from dhd.training.offline import OfflineSession

_CONFIDENT = 0.8


def carry_over(session: OfflineSession, seen: Change[Candidate], trusted: bool) -> tuple[Model, Candidate]:
    """The session's model with its statistics, source heads and drift in line with its weights, and how it is seen.

    The target becomes familiar only if the run is `trusted`, or no domain is known yet.
    """
    model, probe, chosen = session.model, session.probe, seen.after
    stand_in = probe, chosen.outputs.predicted
    if session.request.backbone:  # It has learnt the target as its source.
        return model, chosen
    # A run with labels has done so before it taught, and may have added classes that the memory lacks.
    if session.tuning.moves_backbone and not len(session.given.labels):
        model.source.follow(session.embedder, stand_in)
    refits = session.recipe.replaces_network and model.source.source_head is not None
    if refits and (examples := model.source.examples(session.embedder, stand_in)):
        heads = fit_source_heads(
            model.network, *examples, HeadPlan(tuple(model.source.scalar_heads)), "the memory", session.runtime
        )
        model.source.source_head, model.source.scalar_heads = heads
        chosen = replace(chosen, outputs=model.observe(probe))
    before, after = (one.outputs.signs(probe.pixel_statistics) for one in (seen.before, chosen))
    update = DomainUpdate(model.source.profile, session.tuning.moves_backbone)
    update.add(before, after)
    target = None
    if (trusted or not model.source.profile.domains) and len(probe) >= FEWEST_IMAGES:
        usual = ~like_no_class(model.source.profile, before) if finds_unknown_images(session, model) else None
        target = target_domain(update.lasting, chosen.outputs, probe.pixel_statistics, usual)
    model.source.profile = update.result(target)
    return model, chosen


def finds_unknown_images(session: OfflineSession, result: Model) -> bool:
    """The small net takes any new style for an unknown thing, and images of a class that was added are not unknown."""
    return session.parent.encoder.pretrained and session.parent.classes == result.classes


def keep_original(session: OfflineSession, seen: Candidate) -> Model:
    """A copy of the model that went in. If it knows no domain, the target as it has `seen` it becomes the first."""
    # Its promises hold for as long as its classes are the same.
    same = session.parent if session.parent.classes == session.original.classes else session.original
    model, probe = same.copy_to(session.runtime.device), session.probe
    if not model.source.profile.domains and len(probe) >= FEWEST_IMAGES:
        model.source.profile = model.source.profile.joined(
            target_domain(model.source.profile, seen.outputs, probe.pixel_statistics)
        )
    return model


def mean_drift(model: Model, seen: Candidate, probe: Prepared) -> float:
    """Of the `probe`, as `model` has `seen` it."""
    return float(model.source.profile.drift(seen.outputs.signs(probe.pixel_statistics)).mean())


def confident_images(model: Model, probe: Prepared, chosen: Candidate, count: int) -> Memory:
    """A random `count` a class of the images on which a confident prediction and the referee agree."""
    labels = chosen.outputs.predicted
    sure = ((labels == chosen.votes) & (chosen.outputs.confidence >= _CONFIDENT)).nonzero()[:, 0]
    kept = sure[first_of_each_class(labels[sure], torch.full((len(model.classes),), count))]
    return Memory(
        images=FittedImages(probe.images, model.preprocessing)[kept],
        labels=labels[kept],
        check=torch.zeros(len(kept), dtype=torch.bool),
        stage=torch.full((len(kept),), len(model.history)),
        embeddings=chosen.outputs.points[kept]
        if model.source.memory.embeddings is not None and model.encoder.pretrained
        else None,
    )
