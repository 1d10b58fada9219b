"""Two models on the same labelled images. Only the images on which just one is right can tell them apart."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The command line imports this as it starts.
    from dhd.scores.metrics import ClassScores, Evaluation, Mistake

Z_95 = 1.959964
_HALVINGS = 50


@dataclass(frozen=True)
class Paired:
    """The other model's scores, and how the evaluated model differs from it.

    Attributes:
        difference: The evaluated model's accuracy less the other's.
        difference_interval: Its 95% interval, which assumes a random sample. Near copies count as one.
        fixed: The other model's mistakes that the evaluated one gets right, the most confident first.
        broken: The evaluated model's mistakes that the other gets right.
    """

    accuracy: float
    accuracy_interval: tuple[float, float]
    mean_class_accuracy: float
    per_class: dict[str, ClassScores] = field(repr=False)
    difference: float
    difference_interval: tuple[float, float]
    fixed: tuple[Mistake, ...] = field(repr=False)
    broken: tuple[Mistake, ...] = field(repr=False)


def pair(own: Evaluation, other: Evaluation) -> Paired:
    """Compare two evaluations of the same images in the same order."""
    shared = {one.index for one in own.mistakes} & {one.index for one in other.mistakes}
    fixed, broken = (tuple(one for one in side.mistakes if one.index not in shared) for side in (other, own))
    scale = own.effective_n / own.n
    return Paired(
        accuracy=other.accuracy,
        accuracy_interval=other.accuracy_interval,
        mean_class_accuracy=other.mean_class_accuracy,
        per_class=other.per_class,
        difference=(len(fixed) - len(broken)) / own.n,
        difference_interval=paired_interval(scale * len(fixed), scale * len(broken), own.effective_n),
        fixed=fixed,
        broken=broken,
    )


def paired_interval(fixed: float, broken: float, n: int) -> tuple[float, float]:
    """The 95% score interval of (fixed - broken) / n (Tango, Statistics in Medicine, 1998).

    It leaves out zero just when McNemar's test does, and keeps a width when the two models agree on every image.
    """

    def plausible(difference: float) -> bool:
        linear = (2 * n - fixed + broken) * difference - fixed - broken
        discriminant = linear**2 + 8 * n * broken * difference * (1 - difference)
        # The likeliest share of broken images, given that difference.
        share = (math.sqrt(max(0.0, discriminant)) - linear) / (4 * n)
        return (fixed - broken - n * difference) ** 2 <= Z_95**2 * n * (2 * share + difference * (1 - difference))

    def end(outside: float) -> float:
        inside = (fixed - broken) / n
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
        return inside

    return end(-1.0), end(1.0)
