"""Images at a few pixels a side, by which copies and near copies are found. Imports no torch."""

from functools import partial

import numpy as np
from PIL import Image

from dhd.data.images.ahead import ahead
from dhd.data.images.decoding import least_side
from dhd.data.images.image_set import ImageSet
from dhd.progress import track

SIDE = 12


def thumbnails(images: ImageSet) -> np.ndarray:
    """uint8 [n, SIDE, SIDE, 3]. Each image is decoded once for as long as its set lives, and a large JPEG reduced."""
    found, joined = ahead(images, partial(images.measured, _thumbnail)), bytearray()
    for _, one in zip(track(range(len(images)), "Checking images"), found, strict=True):
        joined += one
    return np.frombuffer(joined, np.uint8).reshape(-1, SIDE, SIDE, 3)


def unit(small: np.ndarray) -> np.ndarray:
    """Flat thumbnails [n, values] without brightness and contrast."""
    rows = small - small.mean(1, keepdims=True, dtype=np.float32)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _thumbnail(images: ImageSet, index: int) -> bytes:
    return Image.fromarray(images.read(index, least_side(SIDE))).resize((SIDE, SIDE), Image.Resampling.BOX).tobytes()
