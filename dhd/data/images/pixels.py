"""From the number types and layouts that arrays come in to uint8 RGB."""

import sys
import warnings
from typing import Any

import numpy as np

from dhd.data.images.conversion import IGNORE, Conversion
from dhd.data.images.transparency import flatten, is_measured
from dhd.data.images.window import FULL_RANGE, Window, apply_window
from dhd.errors import DhdError
from dhd_export.contract import MAX_SIDE

_CHANNEL_COUNTS = (1, 3, 4)
_ROUNDING_SLACK = 1e-3
# Floats that peak between 1 and this may be standardised, or on a scale of their own such as 0 to 16.
_DIMMEST_BYTE_RANGE = 32


def is_torch(value: object, class_name: str) -> bool:
    """Whether `value` is a torch `Tensor` or one of `torch.utils.data`'s classes, without importing torch."""
    module = sys.modules.get("torch" if class_name == "Tensor" else "torch.utils.data")
    return module is not None and isinstance(value, getattr(module, class_name))


def is_array(value: object) -> bool:
    """Whether `value` is a NumPy array or a torch tensor."""
    return isinstance(value, np.ndarray) or is_torch(value, "Tensor")


def to_numpy(array: Any) -> np.ndarray:
    """An array, or a tensor on any device, as a NumPy array."""
    if isinstance(array, np.ndarray):
        return array
    # NumPy has no bfloat16.
    return (array.float() if array.is_floating_point() else array).numpy(force=True)


def channels_last(batch: np.ndarray, origin: str) -> np.ndarray:
    """A view as `[N, H, W, C]` of grey `[N, H, W]`, or of four axes with the channels first or last."""
    if batch.ndim == 3:
        return batch[..., None]
    first, last = batch.shape[1], batch.shape[3]
    if first not in _CHANNEL_COUNTS and last not in _CHANNEL_COUNTS:
        raise DhdError(
            f"{origin}: an image of shape {list(batch.shape[1:])} has no first or last axis of 1, 3 or 4 channels."
        )
    if first in _CHANNEL_COUNTS and last in _CHANNEL_COUNTS:
        if (first == 3) == (last == 3):
            raise DhdError(
                f"{origin}: in an image of shape {list(batch.shape[1:])} the channels could be first "
                "or last. Pass PIL images instead."
            )
        return batch if last == 3 else batch.transpose(0, 2, 3, 1)
    return batch if last in _CHANNEL_COUNTS else batch.transpose(0, 2, 3, 1)


def check_sides(height: int, width: int, origin: str) -> None:
    """Refuse a very long image, whose resizing takes far more memory than its pixels do."""
    if max(height, width) > MAX_SIDE:
        raise DhdError(f"{origin} is {width:,} × {height:,}, over the limit of {MAX_SIDE:,} pixels a side. Cut it up.")


def takes_window(batch: np.ndarray) -> bool:
    """Whether a window applies to these pixels: to integers of more than 8 bits, and to floats beyond 0 to 1."""
    if batch.dtype.kind == "f":
        low, high = float(batch.min()), float(batch.max())
        return bool(np.isfinite([low, high]).all()) and (low < -_ROUNDING_SLACK or high > 1 + _ROUNDING_SLACK)
    return batch.dtype.kind in "iu" and batch.dtype.itemsize > 1


def array_levels(batch: np.ndarray, origin: str, conversion: Conversion) -> np.ndarray:
    """A batch in any layout as uint8 `[N, H, W, C]`."""
    batch = channels_last(batch, origin)
    check_sides(batch.shape[1], batch.shape[2], origin)
    levels = to_uint8(batch, origin, conversion.window)
    if levels.shape[3] == 4 and conversion.transparency != IGNORE and is_measured(levels[0, ..., 3]):
        # The text is the same for every image, so that Python shows it once.
        advice = "If it is a band, such as infrared, leave it out, or train with --transparency ignore."
        warnings.warn(f"Some arrays have a fourth channel, which is read as opacity. {advice}", stacklevel=1)
    return levels


def to_uint8(batch: np.ndarray, origin: str, window: Window | None = None) -> np.ndarray:
    """`[N, H, W, C]` in 0..255, through `window` or on one scale that is decided from all of the values."""
    if batch.size == 0:
        raise DhdError(f"{origin} holds no pixels: its shape is {list(batch.shape)}.")
    if batch.dtype == np.uint8:
        return batch
    if batch.dtype.kind not in "biuf":
        raise DhdError(f"{origin} holds {batch.dtype} values, but pixels are uint8, uint16 or floats.")
    is_uint16 = batch.dtype.kind == "u" and batch.dtype.itemsize == 2
    if is_uint16 or (window and takes_window(batch)):
        colour = apply_window(batch[..., :3], window or FULL_RANGE)
        if batch.shape[3] < 4:
            return colour
        # Opacity is no brightness, so the window leaves it alone.
        alpha = (batch[..., 3:] >> 8).astype(np.uint8) if is_uint16 else to_uint8(batch[..., 3:], origin)
        return np.concatenate([colour, alpha], axis=3)
    scale = _scale(batch, origin)
    converted = np.empty(batch.shape, np.uint8)
    # One image at a time, so that a large array is never copied as floats.
    for index, image in enumerate(batch):
        converted[index] = np.rint(image.astype(np.float32) * scale)
    return converted


def to_rgb(image: np.ndarray, conversion: Conversion, origin: str) -> np.ndarray:
    """A new RGB array from uint8 `[H, W, C]`: grey is repeated, and alpha goes as `conversion` says."""
    if image.shape[2] == 4:
        image = flatten(image, conversion.transparency, origin)
    return np.array(np.broadcast_to(image, (*image.shape[:2], 3)), dtype=np.uint8, order="C")


def _scale(batch: np.ndarray, origin: str) -> int:
    low, high = float(batch.min()), float(batch.max())
    if not np.isfinite([low, high]).all():
        raise DhdError(f"{origin} holds NaN or infinite values.")
    is_integer = batch.dtype.kind in "iu"
    if low >= -_ROUNDING_SLACK:
        if high <= 1 + _ROUNDING_SLACK and not is_integer:
            return 255
        if high <= 255 + _ROUNDING_SLACK and (is_integer or high >= _DIMMEST_BYTE_RANGE):
            return 1
    if is_integer and takes_window(batch):
        raise DhdError(
            f"{origin} has whole numbers from {low:.0f} to {high:.0f}, so its scale is unclear. "
            "Pass uint8 or uint16, or give the range when you train: --window LOW,HIGH."
        )
    cause = "it looks already normalised" if low < -_ROUNDING_SLACK else "its scale is unclear"
    raise DhdError(
        f"{origin} has values from {low:.4g} to {high:.4g}, so {cause}. "
        "Pass raw images as uint8 or as floats from 0 to 1, or give the range when you train: --window LOW,HIGH."
    )
