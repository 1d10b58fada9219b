"""Does the source head bring the discrepancy from ten images a class closer to the one from the full source?"""

import math
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

import dhd
from benchmarks.domains import shuffled
from dhd.comparing.bounds import read_theory, source_features, target_features
from dhd.comparing.discrepancy_head import STEPS, DiscrepancyHead, Sides, fit_discrepancy_head
from dhd.data import ImageSet, LabelledImages
from dhd.data.batches.samples import content_order
from dhd.devices import seeded
from dhd.model.embedder import Embedder
from dhd.scores.disparity import HeadLogits, disparity_gap
from dhd.source.heads import HeadPlan, fit_source_heads
from dhd.training.runtime import Runtime


class Estimator(NamedTuple):
    """The source head's weight while the other head is `trained`, and when the two are `read`.

    The `control` reads a source head that saw only the memory, which shows what having seen the full source adds.
    """

    trained: float
    read: float
    control: bool = False


ESTIMATORS = {
    "No source head": Estimator(0.0, 0.0),
    "Equation 17": Estimator(1.0, 1.0),
    "Algorithm 1, γ = 0.2": Estimator(0.0, 0.2),
    "Algorithm 1, γ = 1": Estimator(0.0, 1.0),
    "Control, γ = 1": Estimator(0.0, 1.0, control=True),
}
READINGS = ("memory", "full", "transferred")
_RHO = 1.0
# Of a larger domain this many random images stand for the whole. The source head has seen no more.
_MOST_IMAGES = 10_000


def discrepancies(
    original: dhd.Model, model: dhd.Model, source: LabelledImages, target: ImageSet, seed: int, runtime: Runtime
) -> dict[str, Any]:
    """Three readings of each estimator, and `dhd.theory`'s values for the memory. `model` came from `original`.

    `memory` and `full` come from a head that is trained and read on those source images. `transferred` is the
    memory's head read on the full source: Theorem 3 is about its distance from `memory`.
    """
    features = target_features(model, target.subset(content_order(target)[:_MOST_IMAGES]))
    memory, full = (
        Sides(*source_features(model, images), features) for images in (None, shuffled(source, seed, _MOST_IMAGES))
    )

    def fitted(sides: Sides, gamma: float) -> DiscrepancyHead:
        with seeded(seed, runtime.device):
            return fit_discrepancy_head(model, sides, gamma, STEPS, runtime)

    control = _source_head_of_the_memory(original, len(full.source), seed, runtime)

    @torch.no_grad()
    def read(head: DiscrepancyHead, features: Tensor, estimator: Estimator) -> HeadLogits:
        logits = head.logits(features, estimator.read)
        if estimator.control:
            return replace(logits, prior=estimator.read * control(features.to(runtime.device)))
        return logits

    heads = {gamma: (fitted(memory, gamma), fitted(full, gamma)) for gamma in (0.0, 1.0)}
    estimates = {}
    for title, estimator in ESTIMATORS.items():
        of_memory, of_full = heads[estimator.trained]
        pairs = (of_memory, memory), (of_full, full), (of_memory, full)
        estimates[title] = {
            name: disparity_gap(read(head, sides.source, estimator), read(head, sides.target, estimator), _RHO)
            for name, (head, sides) in zip(READINGS, pairs, strict=True)
        }
    return {"estimates": estimates, "theory": asdict(read_theory(heads[1.0][0], memory, _RHO))}


def _source_head_of_the_memory(model: dhd.Model, source_images: int, seed: int, runtime: Runtime) -> nn.Module:
    """At the real one's rate, and for about as many steps."""
    settings, memory = model.history[0]["settings"], model.source.memory
    plan = HeadPlan((), settings["head_lr"], settings["head_epochs"])
    real = plan.schedule(source_images)
    plan = replace(plan, epochs=math.ceil(real.steps * real.source_batch / len(memory)))
    embeddings = Embedder(model.encoder).embed(memory)
    with seeded(seed, runtime.device):
        return fit_source_heads(model.network, embeddings, memory.labels, plan, "the memory", runtime)[0]
