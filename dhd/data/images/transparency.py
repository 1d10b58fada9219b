"""From four channels to three."""

import warnings

import numpy as np

from dhd.data.images.conversion import IGNORE, WHITE
from dhd.errors import DhdError

_UNSEEN, _PLAINLY_SEEN = 16, 64
_ADVICE = "--transparency white, black or ignore, given when you train or attach, says what shows through."


def flatten(image: np.ndarray, transparency: str, origin: str) -> np.ndarray:
    """uint8 RGB from RGBA. Raises `DhdError` if a picture that was there is gone."""
    colour, alpha = image[..., :3], image[..., 3:]
    if alpha.min() == 255:
        return colour
    ground = 255 if transparency == WHITE else 0
    if transparency != IGNORE:
        opacity = alpha.astype(np.uint16)
        colour = ((colour * opacity + ground * (255 - opacity) + 127) // 255).astype(np.uint8)
    if _contrast(colour) < _UNSEEN and _contrast(image) >= _PLAINLY_SEEN:
        how = "without its transparency" if transparency == IGNORE else f"over {transparency}"
        raise DhdError(f"{origin} is partly transparent, and is blank {how}. {_ADVICE}")
    shown = colour[alpha[..., 0] > 127]
    if transparency != IGNORE and 0 < shown.size < 0.9 * colour.size and np.median(shown ^ ground) < _UNSEEN:
        # The text is the same for every image, so that Python shows it once.
        warnings.warn(f"Some cut-outs are mostly {transparency}, and fade into that ground. {_ADVICE}", stacklevel=1)
    return colour


def is_measured(channel: np.ndarray) -> bool:
    """Whether a uint8 fourth channel looks like a band, such as infrared. Opacity is mostly all or nothing."""
    return bool(np.mean((channel > 0) & (channel < 255)) > 0.5)


def _contrast(image: np.ndarray) -> int:
    return max(int(np.ptp(image[..., channel])) for channel in range(image.shape[2]))
