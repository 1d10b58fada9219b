"""The bounds of Shen et al. (AISTATS 2024), measured for one model and one target."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.data import Data, ImageSet, LabelledImages, open_images, open_labelled
from dhd.data.samples import content_order, in_content_order
from dhd.devices import seeded
from dhd.diagnostics.disparity import disparity_gap, margin_error
from dhd.diagnostics.estimation_bound import source_side, target_side
from dhd.errors import DhdError, check_range
from dhd.model.model import Model
from dhd.training.runtime import Runtime
from dhd.workflows.discrepancy_head import STEPS, DiscrepancyHead, Sides, fit_discrepancy_head


@dataclass(frozen=True)
class Theory:
    """The terms of Theorems 2 and 3, on `source_images` and `target_images` images.

    Attributes:
        discrepancy: The empirical margin disparity discrepancy of Equation 17, at most 1. A trained head
            stands in for the supremum, so the true empirical value is at least this.
        source_margin_error: The classifier's mean ramp loss on the source, from 0 to 1.
        epsilon_s: The source head's least margin on the source, for the classifier's predictions.
        epsilon_t: Its greatest margin on the target.
        source_coefficient: What multiplies the source's Rademacher complexity. It is 2 without a source head.
        target_coefficient: The same for the target's.
    """

    discrepancy: float
    source_margin_error: float
    epsilon_s: float
    epsilon_t: float
    source_coefficient: float
    target_coefficient: float
    source_images: int
    target_images: int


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
    if not isinstance(model, Model):
        raise DhdError(f"theory takes a Model, not {type(model).__name__}. Open a file with dhd.load.")
    check_range("rho", rho, 1e-6)
    check_range("gamma", gamma, 0)
    check_range("steps", steps, 1)
    runtime, images = Runtime.choose(device), open_images(target, model.window)
    labelled = None if source is None else open_labelled(source, model.window)
    with seeded(seed, runtime.device):
        model = model.copy_to(runtime.device)
        sides = Sides(*source_features(model, labelled), target_features(model, images))
        return read_theory(fit_discrepancy_head(model, sides, gamma, steps, runtime), sides, rho)


def read_theory(head: DiscrepancyHead, sides: Sides, rho: float) -> Theory:
    """Every term, with a trained `head` as `f'`."""
    on_source, on_target = head.logits(sides.source, head.gamma), head.logits(sides.target, head.gamma)
    (epsilon_s, source_coefficient), (epsilon_t, target_coefficient) = source_side(on_source), target_side(on_target)
    return Theory(
        discrepancy=disparity_gap(on_source, on_target, rho),
        source_margin_error=margin_error(on_source.task, sides.labels, rho),
        epsilon_s=epsilon_s,
        epsilon_t=epsilon_t,
        source_coefficient=source_coefficient,
        target_coefficient=target_coefficient,
        source_images=len(sides.source),
        target_images=len(sides.target),
    )


def source_features(model: Model, source: LabelledImages | None) -> tuple[Tensor, Tensor]:
    """The features and class indices of `source`, or else of the memory's source images."""
    if source is not None:
        source = in_content_order(source)
        labels = torch.from_numpy(source.indices(model.classes))
        return _features(model, source.images), labels
    # Images remembered from a target have predictions for labels, and are no sample of the source.
    memory = model.memory[model.memory.stage == 0]
    if not len(memory):
        raise DhdError("theory compares the target with source images, and this model holds none. Give it a source.")
    embeddings = model.encoder.fitted_batches(memory.images) if memory.embeddings is None else [memory.embeddings]
    return model.observe(embeddings).features, memory.labels


def target_features(model: Model, target: ImageSet) -> Tensor:
    """The features of `target`, in an order that its labels cannot reach."""
    return _features(model, target.subset(content_order(target)))


def _features(model: Model, images: ImageSet) -> Tensor:
    return model.observe(model.encoder.batches(images, cached=model.encoder.pretrained)).features
