"""What the alarm knows of the familiar domains. An export carries it as JSON. Imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from dhd.drift.pixel_statistics import PIXEL_STATISTICS, pixel_statistics
from dhd.drift.scale import USUAL_IMAGE


class Domains(NamedTuple):
    """Those of `KnownDomains`' tensors that need no embedding. Each has one entry for each domain.

    `usual_distance` and `distance_weight` standardise the pixel signal, and `limited` says whether it is then limited.
    """

    pixel_means: np.ndarray
    pixel_whitening: np.ndarray
    usual_distance: np.ndarray
    distance_weight: np.ndarray
    score_quantiles: np.ndarray
    calibration_images: np.ndarray
    class_drift: np.ndarray
    limited: np.ndarray

    @property
    def by_class(self) -> np.ndarray:
        """`class_drift` for as many images as it is worth."""
        return self.class_drift * (self.calibration_images / self.class_drift[:, :, 0].sum(1))[:, None, None]


@dataclass(frozen=True)
class View:
    """The `size`, `crop` and `interpolation` with which the network sees an image, as in `Preprocessing`."""

    size: int | tuple[int, int]
    crop: tuple[int, int] | None
    interpolation: str

    def pixel_statistics(self, image: np.ndarray) -> np.ndarray:
        """[14]: those that the graph measures on a uint8 RGB image, and does not give out."""
        sides = image.shape[:2]
        height, width = (self.size * side // min(sides) for side in sides) if isinstance(self.size, int) else self.size
        method = Image.Resampling[self.interpolation.upper()]
        planes = (Image.fromarray(plane.astype(np.float32)) for plane in image.transpose(2, 0, 1))
        pixels = np.stack([np.asarray(plane.resize((width, height), method)) for plane in planes]).clip(0, 255)
        if self.crop:
            top, left = round((height - self.crop[0]) / 2), round((width - self.crop[1]) / 2)
            pixels = pixels[:, top : top + self.crop[0], left : left + self.crop[1]]
        return pixel_statistics(pixels[None])[0]


@dataclass(frozen=True)
class Reference:
    """`images` calibrated the least well measured domain."""

    images: float
    view: View
    domains: Domains

    @classmethod
    def parse(cls, stored: Mapping[str, Any], classes: int) -> "Reference":
        """From a model's `drift_reference`. Raises `KeyError`, `TypeError` or `ValueError` if it is damaged."""
        if not stored["images"] > 0:
            raise ValueError("no images calibrated it")
        view = View(**stored["view"])
        domains = Domains(**{name: np.array(part, float) for name, part in stored["domains"].items()})
        count, pixels = len(domains.limited), PIXEL_STATISTICS
        shapes = (classes, pixels), (pixels, pixels), (classes,), (), (101,), (), (classes, 3), ()
        if not all(part.shape == (count, *shape) for part, shape in zip(domains, shapes, strict=True)):
            raise ValueError("a table has the wrong shape")
        # A trace of an image in each class, so that a table with none describes equal classes.
        class_drift = domains.class_drift + 1e-9 * np.array(USUAL_IMAGE)
        return cls(stored["images"], view, domains._replace(class_drift=class_drift))
