"""A batch of images in one array or tensor."""

import warnings
from typing import Any

import numpy as np

from dhd.data.images.conversion import PLAIN, Conversion
from dhd.data.images.image_set import ImageSet
from dhd.data.images.pixels import array_levels, channels_last, is_torch, takes_window, to_numpy, to_rgb
from dhd.errors import DhdError


class ImageArray(ImageSet):
    """Images along the first axis of an array or tensor. Grey ones stay grey until they are read."""

    def __init__(self, origin: str, array: Any, conversion: Conversion = PLAIN) -> None:
        super().__init__(origin, conversion)
        shape = list(array.shape)
        if len(shape) not in (3, 4):
            raise DhdError(f"{origin} has shape {shape}, but images are [N, H, W], [N, H, W, C] or [N, C, H, W].")
        # A single colour image is [H, W, C] in NumPy and [C, H, W] in torch.
        if len(shape) == 3 and (shape[2] in (3, 4) or (shape[0] == 3 and is_torch(array, "Tensor"))):
            raise DhdError(
                f"{origin} has shape {shape}, which could be one colour image or {shape[0]} grey ones. "
                "Put one image in a list, or give grey ones a channel axis of length 1."
            )
        given = to_numpy(array)
        self._pixels = array_levels(given, origin, conversion)
        self._deep_pixels = channels_last(given, origin) if takes_window(given) else None
        if given.dtype.kind in "iu" and given.max() == 1:
            advice = "If 1 is white, pass booleans or floats."
            warnings.warn(f"{origin} has whole numbers up to 1 of 255, so it is all but black. {advice}", stacklevel=1)

    def __len__(self) -> int:
        return len(self._pixels)

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """A copy of one image, as RGB."""
        return to_rgb(self._pixels[index], self.conversion, f"image {index} of {self.origin}")

    def _through(self, conversion: Conversion) -> ImageSet:
        if self._deep_pixels is None:
            return super()._through(conversion)
        return ImageArray(self.origin, self._deep_pixels, conversion)
