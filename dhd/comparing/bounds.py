"""The bounds of Shen et al. (AISTATS 2024), from a model's features on both domains."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dhd.comparing.discrepancy_head import DiscrepancyHead, Sides
from dhd.data import ImageSet, LabelledImages
from dhd.data.batches.samples import content_order, in_content_order
from dhd.errors import DhdError
from dhd.model.embedder import Embedder
from dhd.model.memory import Memory
from dhd.model.model import Model
from dhd.scores.disparity import disparity_gap, margin_error, source_side, target_side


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
    memory = model.source.memory.of_source
    if not len(memory):
        raise DhdError("theory compares the target with source images, and this model holds none. Give it a source.")
    return _features(model, memory), memory.labels


def target_features(model: Model, target: ImageSet) -> Tensor:
    """The features of `target`, in an order that its labels cannot reach."""
    return _features(model, target.subset(content_order(target)))


def _features(model: Model, images: ImageSet | Memory) -> Tensor:
    return model.observe(Embedder(model.encoder).batches(images)).features
