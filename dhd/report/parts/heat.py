"""Heatmaps laid over their images, for a page or as files. Imports torch only once one is drawn."""

import hashlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from PIL import Image

from dhd.data import Data, Files, ImageSet
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable, replacing
from dhd.model.predictions import Classifier
from dhd.progress import track

if TYPE_CHECKING:
    from dhd.model.model import Model

_SMALLEST_FILE, _LARGEST_FILE = 224, 640
# From cold to hot. A colour is as opaque as its place is hot, and what is cold is dimmed.
_COLOURS = np.array([(0, 0, 0), (150, 20, 110), (240, 70, 20), (255, 230, 40)])
_OPACITY = (0.4, 0.45, 0.55, 0.6)
# File systems allow 255 bytes, and a letter may take four.
_LONGEST_STEM, _DIGITS = 56, 8


def has_heatmaps(model: Classifier) -> bool:
    """An ONNX file gives no gradients."""
    return hasattr(model, "network")


def heated(model: Classifier, pixels: np.ndarray, label: str, side: int) -> Image.Image:
    """The image, with its longer side at that length, lit where the model finds that class."""
    from dhd.model.heatmaps import heatmap

    size = [max(1, round(side * length / max(pixels.shape[:2]))) for length in pixels.shape[1::-1]]
    heat, image = (
        np.asarray(Image.fromarray(one).resize((size[0], size[1]), Image.Resampling.BILINEAR))
        for one in (heatmap(cast("Model", model), pixels, label), pixels)
    )
    stops = np.linspace(0, 1, len(_COLOURS))
    colour = np.stack([np.interp(heat, stops, channel) for channel in _COLOURS.T], -1)
    opacity = np.interp(heat, stops, _OPACITY)[..., None]
    return Image.fromarray((image * (1 - opacity) + colour * opacity).round().astype(np.uint8))


@dataclass(frozen=True)
class HeatmapFolder:
    """Where a `model`'s heatmaps of some `data` go. Making one refuses what can be refused before the work."""

    path: StrPath
    model: Classifier
    data: Data

    def __post_init__(self) -> None:
        if not has_heatmaps(self.model):
            raise DhdError(f"{self.model.origin}: heatmaps need the .dhd file that this was exported from.")
        check_writable(self.path, folder=True)
        read = self.data.path if isinstance(self.data, Files) else getattr(self.data, "origin", self.data)
        if isinstance(read, str | os.PathLike) and Path(self.path).resolve().is_relative_to(os.path.realpath(read)):
            raise DhdError(f"{self.path}: is inside the data, where the heatmaps would later be read as images.")

    def write(self, images: ImageSet, labels: Iterable[str]) -> None:
        """A JPEG file for each image and the label that it was given. A broken one has no label, and no file."""
        for index, label in zip(track(range(len(images)), "Drawing heatmaps"), labels, strict=True):
            if label:
                pixels = images.read(index)
                side = min(max(*pixels.shape[:2], _SMALLEST_FILE), _LARGEST_FILE)
                picture = heated(self.model, pixels, label, side)
                with replacing(Path(self.path, file_name(images.name(index), images.digest(index)))) as draft:
                    picture.save(draft, "JPEG", quality=90)


def file_name(image: str, digest: bytes) -> str:
    """The end of an image's name in safe characters, and digits that tell it from any other image. It has no folder."""
    stem = re.sub(r"[^\w.=-]+", "_", image)[-_LONGEST_STEM:].lstrip("._-")
    return f"{stem or 'image'}-{hashlib.sha256(ascii(image).encode() + digest).hexdigest()[:_DIGITS]}.jpg"
