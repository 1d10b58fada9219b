"""How a set's images differ from the familiar ones, in terms that a person can see. Imports no torch."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dhd.drift.reference import PIXEL_STATISTICS, Reference

# Each is a weighted sum of pixel statistics, by their positions.
_TRAITS = {
    "brightness": {0: 1, 1: 1, 2: 1},
    "red": {0: 1, 1: -1},
    "blue": {2: 1, 1: -1},
    "colourfulness": {8: 1, 9: 1},
    "contrast": {12: 1},
    # The edges against the contrast: by their root mean square, which outlines decide, and by their mean size.
    "outlines": {10: 1, 11: 1, 12: -2},
    "detail": {6: 1, 7: 1, 12: -2},
}
_WEIGHTS = np.array([[trait.get(index, 0) for index in range(PIXEL_STATISTICS)] for trait in _TRAITS.values()])
TRAITS = len(_TRAITS)

# All in standard deviations within a class. One image counts for no more than this in a set's mean.
_MOST_FOR_ONE_IMAGE = 3.0
# A smaller change of a trait is let pass, however many images show it.
_TOLERANCE = 0.5
# Unfamiliar images whose median distance from the classes is above this show something else.
_FAR = 1.75
# An image of known things is unfamiliar only if its trait has moved at least this far.
_GLARING = 1.5
# Noise raises the mean edge at least this much, as a share of the outlines' rise.
_EVEN = 0.75
# These alone can hide an object from the network, and so explain a long distance from the classes.
_FAULTS = ("blurrier", "darker", "noisier")

UNKNOWN_OBJECTS = "unknown objects"


class Clues(NamedTuple):
    """What a model has measured of n images on the way to their drift: [n, 14], and [n, domains, 2] standardised."""

    pixel_statistics: np.ndarray
    drift_signals: np.ndarray


@dataclass(frozen=True)
class Looks:
    """A set's images, each against its predicted class in the domain that its pixels are nearest to.

    Attributes:
        traits: [n, traits], in standard deviations from that class's mean.
        distances: [n], from the classes and in standard deviations, or 0 in a domain that is known by its pixels.
        error: The standard error of a trait's mean.
    """

    traits: np.ndarray
    distances: np.ndarray
    error: float

    @classmethod
    def measure(cls, clues: Clues, predicted: np.ndarray, reference: Reference) -> "Looks":
        """From the images' clues and their predicted classes."""
        (pixels, signals), count = clues, len(predicted)
        nearest = signals[:, :, 0].argmin(1)
        spreads = np.linalg.norm(_WEIGHTS @ np.linalg.inv(reference.pixel_whitening), axis=2)
        traits = (pixels - reference.pixel_means[nearest, predicted]) @ _WEIGHTS.T / spreads[nearest]

        # The classes' own means are uncertain too. Each image shares that error with the others of its class.
        known = reference.by_class[:, :, 0]
        alike = np.zeros(known.shape)
        np.add.at(alike, (nearest, predicted), 1 / count)
        return cls(traits, signals[np.arange(count), nearest, 1], math.sqrt(1 / count + (alike**2 / (known + 1)).sum()))

    def moved(self, sigmas: float) -> np.ndarray:
        """[traits]: whether its mean has moved by more than the tolerance and that many standard errors."""
        means = self.traits.clip(-_MOST_FOR_ONE_IMAGE, _MOST_FOR_ONE_IMAGE).mean(0)
        return np.abs(means) > _TOLERANCE + sigmas * self.error

    def causes(self, moved: np.ndarray, unfamiliar: np.ndarray | None) -> list[str]:
        """What has changed, largest first, given which traits have `moved` and any excess of `unfamiliar` images."""
        typical = np.median(self.traits, 0)
        if unfamiliar is None or not unfamiliar.any():
            return _largest_first(_in_words(typical, moved))
        # A fault of one camera among several shows in the unfamiliar images alone.
        among = np.median(self.traits[unfamiliar], 0)
        sizes = _in_words(among, np.abs(among) > _GLARING) | _in_words(typical, moved & (np.abs(typical) > _TOLERANCE))
        distance = float(np.median(self.distances[unfamiliar]))
        if distance <= _FAR:
            return _largest_first(sizes)
        # The unfamiliar images are the farthest ones, so a fault of the whole set is weighed against the whole set.
        usual, everywhere = max(_GLARING, float(np.median(self.distances))), _in_words(typical, moved)
        faults = {cause: size for cause, size in sizes.items() if size > distance or everywhere.get(cause, 0) > usual}
        faults = {cause: size for cause, size in faults.items() if cause in _FAULTS}
        # Other objects have other colours and edges, which is no news.
        rest = everywhere if unfamiliar.mean() > 0.5 else {}
        return list(dict.fromkeys([*_largest_first(faults), UNKNOWN_OBJECTS, *_largest_first(rest)]))


def _in_words(shifts: np.ndarray, counted: np.ndarray) -> dict[str, float]:
    """The name and the size of each change that the `counted` traits' `shifts` show."""
    brightness, red, blue, colourfulness, contrast, outlines, detail = np.where(counted, shifts, 0).tolist()
    sizes = {"darker": -brightness, "brighter": brightness, "another colour": math.hypot(red, blue)}
    sizes["blurrier"] = -outlines
    if brightness < 0 and contrast < 0:
        # Darkness takes the contrast and the colour away too, and leaves the edges large beside them.
        sizes["darker"] = max(-brightness, -contrast)
    else:
        sizes["noisier" if shifts[-1] > _EVEN * shifts[-2] else "sharper"] = max(outlines, detail)
        sizes |= {"less contrast": -contrast, "more contrast": contrast, "greyer": -colourfulness}
    return {cause: size for cause, size in sizes.items() if size > 0}


def _largest_first(sizes: dict[str, float]) -> list[str]:
    return sorted(sizes, key=lambda cause: -sizes[cause])
