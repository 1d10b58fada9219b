"""Does the source head bring the discrepancy from ten images a class closer to the one from the full source?"""

from dataclasses import asdict
from typing import Any

import dhd
from dhd.data import ImageSet, LabelledImages
from dhd.devices import seeded
from dhd.diagnostics.disparity import disparity_gap
from dhd.training.runtime import Runtime
from dhd.workflows.discrepancy_head import STEPS, DiscrepancyHead, Sides, fit_discrepancy_head
from dhd.workflows.theory import source_features, target_features

# The source head's weight while the other head is trained, and when the two are read.
ESTIMATORS = {
    "No source head": (0.0, 0.0),
    "Equation 17": (1.0, 1.0),
    "Algorithm 1, γ = 0.2": (0.0, 0.2),
    "Algorithm 1, γ = 1": (0.0, 1.0),
}
_RHO = 1.0


def discrepancies(
    model: dhd.Model, source: LabelledImages, target: ImageSet, seed: int, runtime: Runtime
) -> dict[str, Any]:
    """Three values for each estimator, and `dhd.theory`'s for the memory.

    `memory` and `full` come from a head that is trained and read on those source images. `transferred` is the
    memory's head read on the full source: Theorem 3 is about its distance from `memory`.
    """
    theory = dhd.theory(model, target, rho=_RHO, seed=seed, device=str(runtime.device))
    model = model.copy_to(runtime.device)
    features = target_features(model, target)
    memory, full = (Sides(*source_features(model, images), features) for images in (None, source))

    def fitted(sides: Sides, gamma: float) -> DiscrepancyHead:
        with seeded(seed, runtime.device):
            return fit_discrepancy_head(model, sides, gamma, STEPS, runtime)

    weights = {trained for trained, _ in ESTIMATORS.values()}
    heads = {gamma: (fitted(memory, gamma), fitted(full, gamma)) for gamma in weights}
    estimates = {}
    for title, (trained, read) in ESTIMATORS.items():
        on_memory, on_full = heads[trained]
        pairs = {"memory": (on_memory, memory), "full": (on_full, full), "transferred": (on_memory, full)}
        estimates[title] = {
            name: disparity_gap(head.logits(sides.source, read), head.logits(sides.target, read), _RHO)
            for name, (head, sides) in pairs.items()
        }
    return {"estimates": estimates, "theory": asdict(theory)}
