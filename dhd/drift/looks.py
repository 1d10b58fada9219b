"""How a set's images differ from the familiar ones, in terms that a person can see. Imports no torch."""

import math
from dataclasses import dataclass

import numpy as np

from dhd.drift.pixel_statistics import PIXEL_STATISTICS
from dhd.drift.reference import Domains
from dhd.drift.scale import BEYOND, MOST_FOR_PIXELS, limited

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


@dataclass(frozen=True)
class Looks:
    """Some of a set's images, each against its predicted class in the domain that its pixels are nearest to.

    Attributes:
        traits: [n, traits], in standard deviations from that class's mean.
        distances: [n], from the classes and in standard deviations, or minus infinity where the drift hides it.
        error: The standard error of a trait's mean.
    """

    traits: np.ndarray
    distances: np.ndarray
    error: float

    @classmethod
    def measure(cls, pixels: np.ndarray, drift: np.ndarray, predicted: np.ndarray, domains: Domains) -> "Looks":
        """From the images' pixel statistics, their drift and their predicted classes."""
        offsets = pixels - domains.pixel_means[:, predicted]
        signals = np.log1p(np.square(offsets @ domains.pixel_whitening.transpose(0, 2, 1)).sum(2))
        signals = (signals - domains.usual_distance[:, predicted]) * domains.distance_weight[:, None]
        nearest, rows = signals.argmin(0), np.arange(len(drift))
        spreads = np.linalg.norm(_WEIGHTS @ np.linalg.inv(domains.pixel_whitening), axis=2)
        traits = offsets[nearest, rows] @ _WEIGHTS.T / spreads[nearest]

        # The graph gives out only the rank of a soft maximum. Taking the pixels' part away leaves the distance.
        scores = np.stack([_scores(drift, quantiles) for quantiles in domains.score_quantiles])[nearest, rows]
        part = np.where(domains.limited[:, None] > 0, limited(signals), signals)[nearest, rows]
        with np.errstate(divide="ignore"):
            distances = scores + np.log1p(-np.exp(np.minimum(part - scores, 0)))
        distances[part > MOST_FOR_PIXELS] = -np.inf

        # The classes' own means are uncertain too. Each image shares that error with the others of its class.
        alike = np.zeros(domains.usual_distance.shape)
        np.add.at(alike, (nearest, predicted), 1 / len(drift))
        counts = domains.by_class[:, :, 0]
        return cls(traits, distances, math.sqrt(1 / len(drift) + (alike**2 / (counts + 1)).sum()))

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


def _scores(drift: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """The inverse of `domains.rank`."""
    beyond = ((drift - (1 - BEYOND)) / BEYOND).clip(0, 0.999)
    return np.interp(drift, np.linspace(0, 1 - BEYOND, len(quantiles)), quantiles) + beyond / (1 - beyond)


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
