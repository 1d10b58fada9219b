"""Does the source head bring the discrepancy from ten images a class closer to the one from the full source?"""

from dataclasses import asdict
from typing import Any

import dhd
from benchmarks.accuracy.domains import shuffled
from dhd.data import ImageSet, LabelledImages
from dhd.data.samples import content_order
from dhd.devices import seeded
from dhd.diagnostics.disparity import disparity_gap
from dhd.training.runtime import Runtime
from dhd.workflows.discrepancy_head import STEPS, DiscrepancyHead, Sides, fit_discrepancy_head
from dhd.workflows.theory import read_theory, source_features, target_features

# The source head's weight while the other head is trained, and when the two are read.
ESTIMATORS = {
    "No source head": (0.0, 0.0),
    "Equation 17": (1.0, 1.0),
    "Algorithm 1, γ = 0.2": (0.0, 0.2),
    "Algorithm 1, γ = 1": (0.0, 1.0),
}
READINGS = ("memory", "full", "transferred")
_RHO = 1.0
# Of a larger domain this many random images stand for the whole. The source head has seen no more.
_MOST_IMAGES = 10_000


def discrepancies(
    model: dhd.Model, source: LabelledImages, target: ImageSet, seed: int, runtime: Runtime
) -> dict[str, Any]:
    """Three readings of each estimator, and `dhd.theory`'s values for the memory.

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

    heads = {gamma: (fitted(memory, gamma), fitted(full, gamma)) for gamma in (0.0, 1.0)}
    estimates = {}
    for title, (trained, read) in ESTIMATORS.items():
        of_memory, of_full = heads[trained]
        pairs = (of_memory, memory), (of_full, full), (of_memory, full)
        estimates[title] = {
            name: disparity_gap(head.logits(sides.source, read), head.logits(sides.target, read), _RHO)
            for name, (head, sides) in zip(READINGS, pairs, strict=True)
        }
    return {"estimates": estimates, "theory": asdict(read_theory(heads[1.0][0], memory, _RHO))}
