"""Small copies of images, for a page."""

import io

import numpy as np
from PIL import Image

_SIDE = 160


def thumbnail(pixels: np.ndarray, side: int = _SIDE) -> bytes:
    """uint8 [H, W, 3] as a JPEG file. It is made from the pixels, so none of the original's metadata comes along."""
    image, file = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((side, side))
    image.save(file, "JPEG", quality=88, subsampling=0)
    return file.getvalue()
