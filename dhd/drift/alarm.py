"""Whether a set of images has drifted, and what has changed. Imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from dhd.drift import limits
from dhd.drift.looks import TRAITS, Clues, Looks
from dhd.drift.reference import UNFAMILIAR, Reference

_FALSE_ALARMS = 0.01
# Three tests share that rate. The mean's and the traits' need less of it, since a change in all images is plain to see.
_FOR_THE_TAIL, _FOR_EACH_OTHER = 0.8, 0.1

OTHER_SHARES, ANOTHER_LOOK = "other class shares", "another look"


@dataclass(frozen=True)
class Drift:
    """Whether a set of images comes from outside the domains that a model knows.

    Attributes:
        drifted: Whether `score` or `unfamiliar_share` is above its threshold, or the images as a whole are clearly
            darker, blurrier or otherwise changed.
        score: The images' mean drift: about 0.5 for familiar images, and near 1 for strange ones.
        threshold: The highest score that chance and the class mix explain for this many images. At 1 they are too
            few to tell.
        n: The number of images.
        least_familiar: The names of the images with the highest drift, and that drift, highest first.
        unfamiliar_share: The share of the images whose drift is above 0.95. It is about 0.05 for familiar ones.
        causes: What has changed, in a few words each, with the likeliest first. Other class shares alone are no drift.
        class_shares: The share of the images that each class is predicted for.
        unfamiliar_threshold: The highest such share that chance and the class mix explain.
        by: The same for each camera or site, if that was asked for. Those that have drifted come first, and then those
            with the highest score.
    """

    drifted: bool
    score: float
    threshold: float
    n: int
    least_familiar: dict[str, float]
    unfamiliar_share: float = math.nan
    causes: list[str] = field(default_factory=list)
    class_shares: dict[str, float] = field(default_factory=dict)
    unfamiliar_threshold: float = math.nan
    by: dict[str, "Drift"] = field(default_factory=dict, repr=False)

    @property
    def drifted_sites(self) -> list[str]:
        """Those in `by` that have drifted, which the images as a whole may hide."""
        return [site for site, one in self.by.items() if one.drifted]

    @property
    def too_few(self) -> bool:
        """Whether the images, or those that calibrated the model, are too few to tell."""
        return self.threshold >= 1 and not self.drifted


@dataclass(frozen=True)
class Watched:
    """A set's images, with their `drift` and their `predicted` indices among the `classes`.

    Without `clues`, only their drift is tested, and no change is named. Images with the same entry in `scenes` are
    frames of one scene, of which only the first is tested.
    """

    names: Sequence[str]
    classes: Sequence[str]
    drift: np.ndarray
    predicted: np.ndarray
    clues: Clues | None
    scenes: np.ndarray | None = None


def judge(images: Watched, reference: Reference, top: int = 0, false_alarms: float | None = None) -> Drift:
    """The verdict, which names the `top` least familiar images. At most `false_alarms` of familiar sets fail it."""
    tested = slice(None) if images.scenes is None else np.unique(images.scenes, return_index=True)[1]
    drift, predicted, rate = images.drift[tested], images.predicted[tested], false_alarms or _FALSE_ALARMS
    counts = np.bincount(predicted, minlength=len(images.classes))
    score, unfamiliar = float(drift.mean(dtype=np.float64)), float((drift > UNFAMILIAR).mean())
    # The set may be from any of the domains, so the most lenient limits count.
    mean_limit = max(limits.mean_limit(counts, table, _FOR_EACH_OTHER * rate) for table in reference.by_class)
    tail_limit = max(limits.tail_limit(counts, table, _FOR_THE_TAIL * rate) for table in reference.by_class)
    drifted = score > mean_limit or unfamiliar > tail_limit

    causes = []
    if images.clues:
        looks = Looks.measure(Clues(*(one[tested] for one in images.clues)), predicted, reference)
        moved = looks.moved(limits.sigmas(_FOR_EACH_OTHER * rate / (2 * TRAITS)))
        causes = looks.causes(moved, drift > UNFAMILIAR if drifted else None) or [ANOTHER_LOOK]
        drifted = drifted or bool(moved.any())
    causes = causes if drifted else []
    if all(limits.other_shares(counts, known, rate) for known in reference.class_drift[:, :, 0]):
        causes.append(OTHER_SHARES)

    n, order = len(images.drift), np.argsort(-images.drift, kind="stable")
    least_familiar = {images.names[index]: float(images.drift[index]) for index in order[:top]}
    shares = dict(zip(images.classes, (np.bincount(images.predicted, minlength=len(counts)) / n).tolist(), strict=True))
    return Drift(drifted, score, mean_limit, n, least_familiar, unfamiliar, causes, shares, tail_limit)
