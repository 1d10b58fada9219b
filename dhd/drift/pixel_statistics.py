"""The statistics of an image's pixels that a new camera, light or background changes, and that no training can.

Imports no torch, and takes its tensors as well as NumPy's arrays.
"""

import sys
from typing import Any, TypeVar

import numpy as np

PIXEL_STATISTICS = 14

Array = TypeVar("Array", bound=Any)


def pixel_statistics(pixels: Array) -> Array:
    """Float RGB [N, 3, H, W] from 0 to 255 to [N, 14]: six levels as log odds, and eight spreads as logarithms.

    The levels are the mean of each channel, the darkest and the brightest grey, and the border's mean; the spreads
    are those of the image, its border, its colour and its edges. On these scales a change of 0.1 is about a tenth,
    however dark or flat the image is.
    """
    xp: Any = np if isinstance(pixels, np.ndarray) else sys.modules["torch"]
    red, green, blue = pixels[:, 0], pixels[:, 1], pixels[:, 2]
    grey = (red + green + blue) / 3
    flat, border = _flat(grey), xp.concatenate([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], 1)
    levels = xp.stack([_mean(red), _mean(green), _mean(blue), xp.amin(flat, 1), xp.amax(flat, 1), border.mean(1)], 1)
    # The first row or column again keeps the shape, so that an image of one row has edges of 0.
    down = xp.concatenate([grey[:, :1], grey[:, :-1]], 1) - grey
    across = xp.concatenate([grey[:, :, :1], grey[:, :, :-1]], 2) - grey
    sizes = xp.stack([_mean(xp.abs(change)) for change in (down, across, red - green, blue - green)], 1)
    centred = flat - flat.mean(1)[:, None], border - border.mean(1)[:, None]
    squares = xp.stack([_mean(change * change) for change in (down, across, *centred)], 1)
    return xp.concatenate([xp.log((levels + 4) / (259 - levels)), xp.log(sizes + 1), xp.log(squares + 1) / 2], 1)


def _flat(values: Array) -> Array:
    return values.reshape(values.shape[0], -1)


def _mean(values: Array) -> Array:
    return _flat(values).mean(1)
