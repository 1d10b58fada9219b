"""Small copies of images, for a page."""

import io
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from dhd.data import ImageSet
from dhd.errors import DhdError
from dhd.model.predictions import Classifier
from dhd.report.parts.content import Example
from dhd.report.parts.heat import has_heatmaps, heated
from dhd.report.parts.subject import data_name

_SIDE = 160
# Grain and noise compress badly, and get a coarser setting so that a page of them can still be mailed.
_FINEST_FIRST, _BYTES_A_PIXEL = ((88, "4:4:4"), (80, "4:2:0"), (50, "4:2:0")), 0.6


@dataclass(frozen=True)
class Album:
    """The `images` that a page draws its examples from. Without `thumbnails` it gives their names alone.

    The heatmaps are those of the `model`.
    """

    images: ImageSet
    thumbnails: bool = True
    model: Classifier | None = None

    @property
    def name(self) -> str:
        """What a page calls these images."""
        return data_name(self.images.origin, len(self.images))

    def example(self, index: int, label: str = "", figure: str = "", before: str | None = None) -> Example:
        """One image, with its caption."""
        picture = None
        with suppress(DhdError):  # A file that has gone since it was predicted must not cost the run's result.
            picture = thumbnail(self.images.read(index)) if self.thumbnails else None
        return Example(self.images.name(index), label, figure, before, picture)

    def explained(self, index: int, example: Example) -> Example:
        """That `example` with a heatmap of its label, if it has a picture and the model can give one."""
        if example.thumbnail and self.model and has_heatmaps(self.model):
            with suppress(DhdError):
                picture = heated(self.model, self.images.read(index), example.label, _SIDE)
                return replace(example, heatmap=thumbnail(np.asarray(picture)))
        return example


def thumbnail(pixels: np.ndarray, side: int = _SIDE) -> bytes:
    """uint8 [H, W, 3] as a JPEG file. It is made from the pixels, so none of the original's metadata comes along."""
    image = Image.fromarray(pixels)
    image.thumbnail((side, side))
    for quality, subsampling in _FINEST_FIRST:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=quality, subsampling=subsampling)
        if file.tell() <= _BYTES_A_PIXEL * side**2:
            break
    return file.getvalue()
