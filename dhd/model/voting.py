"""The vote on a model's outputs, with all that the model knows of its source."""

from dataclasses import replace

import torch
from torch import Tensor

from dhd.model.model import Model
from dhd.model.network import Standardise
from dhd.opinion.vote import Vote, centred_vote, sourceless_vote, vote
from dhd.scores.displacement import SourceLayout, displacement
from dhd.scores.earlier import EarlierImages
from dhd.scores.outputs import Outputs

_ENOUGH_FOR_CLUSTERS = 200


def vote_on(model: Model, outputs: Outputs, earlier: EarlierImages | None = None) -> Vote:
    """`outputs` are those of `model`'s present weights, on the CPU. A stream gives its `earlier` images."""
    if not model.encoder.pretrained:
        return vote(outputs, earlier=earlier)
    if not model.source.statistics.known:
        return sourceless_vote(outputs.points, outputs.logits, earlier)
    standardise, source = standardised_source(model)
    heads, device = model.network.on_embeddings(), model.encoder.device

    def classify(rows: Tensor) -> Tensor:
        return heads((rows / standardise.scale + standardise.mean).to(device)).cpu()

    rows = standardise(outputs.points)
    if model.source.statistics.mean.min() < 0:
        return centred_vote(rows, classify, source, earlier)
    # A ReLU's zero says that something is absent, and moving it would make things up. So the move is only measured.
    moved = displacement(rows, outputs.logits, replace(source, logit_spreads=torch.zeros(2)))
    caution = max(0, _ENOUGH_FOR_CLUSTERS / len(rows) - 1)
    return replace(vote(outputs, caution=caution, earlier=earlier), displacement=moved)


def standardised_source(model: Model) -> tuple[Standardise, SourceLayout]:
    """The way into the space in which a pretrained backbone's embeddings are compared, and the source in it."""
    statistics, profile = model.source.statistics, model.source.profile
    standardise = statistics.standardiser(model.encoder.emphasis(statistics.mean.shape[1]))
    variance = float((statistics.shares @ statistics.std.square()) @ standardise.scale.square())
    spreads = profile.logit_spreads if model.as_profiled else torch.zeros(2)
    return standardise, SourceLayout(standardise(statistics.mean), profile.shares, max(variance, 1e-12), spreads)
