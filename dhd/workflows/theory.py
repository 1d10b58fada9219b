"""Measure the bounds of Shen et al. (AISTATS 2024) for one model and one target."""

from dhd.comparing.bounds import Theory, read_theory, source_features, target_features
from dhd.comparing.discrepancy_head import STEPS, Sides, fit_discrepancy_head
from dhd.data import Data, open_images, open_labelled
from dhd.devices import seeded
from dhd.errors import check_range
from dhd.model.model import Model, check_model
from dhd.training.runtime import Runtime


def theory(
    model: Model,
    target: Data,
    *,
    source: Data | None = None,
    rho: float = 1.0,
    gamma: float = 1.0,
    steps: int = STEPS,
    seed: int = 0,
    device: str = "auto",
) -> Theory:
    """Measure the double-head paper's bounds.

    Args:
        model: From `train`, `attach`, `load` or `adapt`. It is not changed. Of an ensemble, the first learner counts.
        target: Images of the new domain, whose labels are never read.
        source: Labelled source images, in place of those in the memory.
        rho: The margin from which the ramp loss is 0.
        gamma: The source head's weight. With 0 the discrepancy is that of Zhang et al. (ICML 2019).
        steps: The number of updates of the head that stands in for the supremum.
        seed: The seed of that head and of its batches.
        device: A torch device, or "auto".
    """
    check_model(model, "theory")
    model.source.need("margin", "theory")
    check_range("rho", rho, 1e-6)
    check_range("gamma", gamma, 0)
    check_range("steps", steps, 1)
    runtime, images = Runtime.choose(device), open_images(target, model.conversion)
    labelled = None if source is None else open_labelled(source, model.conversion)
    with seeded(seed, runtime.device):
        model = model.copy_to(runtime.device)
        sides = Sides(*source_features(model, labelled), target_features(model, images))
        return read_theory(fit_discrepancy_head(model, sides, gamma, steps, runtime), sides, rho)
