"""Which 16-bit values become the 256 grey levels."""

import operator
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from dhd.errors import DhdError

Window: TypeAlias = tuple[int, int]

FULL_RANGE = (0, 2**16 - 1)
_LOWEST = -(2**15)
_FEW_LEVELS = 16


def parse_window(window: str | Sequence[int] | None) -> Window | None:
    """(low, high) from that or from "LOW,HIGH"."""
    if window is None:
        return None
    try:
        low, high = map(int, window.split(",")) if isinstance(window, str) else map(operator.index, window)
    except (TypeError, ValueError):
        raise DhdError(f"window is two whole numbers, LOW,HIGH, such as 0,4095, not {window!r}.") from None
    if not _LOWEST <= low < high <= FULL_RANGE[1]:
        raise DhdError(f"window needs LOW below HIGH, both from {_LOWEST} to {FULL_RANGE[1]}, not {low},{high}.")
    return low, high


def apply_window(batch: np.ndarray, window: Window) -> np.ndarray:
    """Images as uint8. The window is cut into 256 equal parts, so the full range gives the top byte."""
    low, high = window
    levels = np.empty(batch.shape, np.uint8)
    wide = np.float64 if batch.dtype.kind == "f" else np.int64
    # One image at a time, so that a large array is never copied as wider numbers.
    for index, image in enumerate(batch):
        levels[index] = (image.astype(wide).clip(low, high) - low) * 256 // (high - low + 1)
    # An image of one value loses nothing, unless it is all but blacked out.
    darkest, brightest = int(levels.min()), int(levels.max())
    if brightest - darkest < _FEW_LEVELS and (np.ptp(batch) != 0 or (brightest < _FEW_LEVELS and batch.any())):
        # The text is the same for every image, so that Python shows it once.
        warnings.warn(
            f"Some 16-bit images keep at most {_FEW_LEVELS} grey levels when {low} to {high} is mapped to 8 bits. "
            "Give their own range when you train: --window LOW,HIGH, such as 0,4095 for 12-bit scans.",
            stacklevel=1,
        )
    return levels
