"""What the alarm knows of the familiar domains. An export carries it as JSON. Imports no torch."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

PIXEL_STATISTICS = 14
# An image is unfamiliar above this drift, as one familiar image in twenty is.
UNFAMILIAR = 0.95
# What one familiar image adds on average to a class's count, sum of drift, and count of unfamiliar images.
USUAL_IMAGE = (1, 0.5, 1 - UNFAMILIAR)


class Reference(NamedTuple):
    """Some of `KnownDomains`' tensors. Each has one entry for each domain."""

    pixel_means: np.ndarray
    pixel_whitening: np.ndarray
    calibration_images: np.ndarray
    class_drift: np.ndarray

    @classmethod
    def parse(cls, stored: Mapping[str, Any], classes: int) -> "Reference":
        """From a model's `drift_reference`. Raises `KeyError`, `TypeError` or `ValueError` if it is damaged."""
        parts = cls(*(np.array(stored["domains"][name], float) for name in cls._fields))
        shapes = (classes, PIXEL_STATISTICS), (PIXEL_STATISTICS, PIXEL_STATISTICS), (), (classes, 3)
        if any(part.shape != (len(parts[0]), *shape) for part, shape in zip(parts, shapes, strict=True)):
            raise ValueError("a table has the wrong shape")
        # A trace of an image in each class, so that a table with none describes equal classes.
        return parts._replace(class_drift=parts.class_drift + 1e-9 * np.array(USUAL_IMAGE))

    @property
    def by_class(self) -> np.ndarray:
        """`class_drift` for as many images as it is worth."""
        return self.class_drift * (self.calibration_images / self.class_drift[:, :, 0].sum(1))[:, None, None]
