"""From an RGB image of any size to a network's input. Prediction and the exports share this code."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.data.images.conversion import WHITE, Conversion
from dhd.data.images.decoding import check_proportions
from dhd.data.images.window import Window, parse_window
from dhd.errors import DhdError

INTERPOLATIONS = ("bilinear", "bicubic")
MAX_SIDE = 4096


def as_pair(size: int | Sequence[int]) -> tuple[int, int]:
    """(height, width) from either that or a square's side."""
    return (size, size) if isinstance(size, int) else tuple(size)  # type: ignore[return-value]


@dataclass(frozen=True)
class Preprocessing:
    """Resize, crop the centre, scale to 0..1 and normalise.

    `size` is (height, width), or one number for the shorter side, which keeps the proportions
    and needs a `crop`. `window` and `transparency` are for whoever opens the images, which come here as 8-bit RGB.
    With an odd number of spare pixels, Hugging Face's `crop_rounds_down` and torchvision's rounds to even.
    """

    size: int | tuple[int, int]
    crop: tuple[int, int] | None = None
    interpolation: str = "bilinear"
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    window: Window | None = None
    transparency: str = WHITE
    crop_rounds_down: bool = False

    def __post_init__(self) -> None:
        resized = as_pair(self.size)
        for sides in (resized, self.crop or resized):
            if len(sides) != 2 or not all(isinstance(side, int) and 1 <= side <= MAX_SIDE for side in sides):
                raise DhdError(f"An image size is a height and a width from 1 to {MAX_SIDE}, not {sides}.")
        if isinstance(self.size, int) and self.crop is None:
            raise DhdError("A size for the shorter side needs a crop, so that all inputs have one shape.")
        if self.crop and (self.crop[0] > resized[0] or self.crop[1] > resized[1]):
            raise DhdError(f"The crop {self.crop} is larger than the size {self.size}.")
        if self.interpolation not in INTERPOLATIONS:
            raise DhdError(f"interpolation is {' or '.join(INTERPOLATIONS)}, not {self.interpolation!r}.")
        if len(self.mean) not in (1, 3) or len(self.std) != len(self.mean) or min(self.std) <= 0:
            raise DhdError("mean and std take three numbers each (one for a grey network), with std above 0.")
        Conversion(parse_window(self.window), self.transparency)

    def __repr__(self) -> str:
        return f"Preprocessing({', '.join(f'{name}={value!r}' for name, value in self.record().items())})"

    def record(self) -> dict[str, Any]:
        """Its fields. Two are left out where they are usual, since ids and checkpoints rest on this form."""
        usual = ("transparency", WHITE), ("crop_rounds_down", False)
        return {name: value for name, value in asdict(self).items() if (name, value) not in usual}

    @property
    def conversion(self) -> Conversion:
        """What to open images with."""
        return Conversion(self.window, self.transparency)

    @property
    def shape(self) -> tuple[int, int]:
        """The height and width that the network sees."""
        return self.crop or self.size  # type: ignore[return-value]

    def resize(self, images: Tensor) -> Tensor:
        """uint8 [N, H, W, 3] to float [N, 3, *shape], still from 0 to 255."""
        pixels = images.permute(0, 3, 1, 2).float()
        if isinstance(self.size, int):
            if not (torch.jit.is_tracing() or torch.compiler.is_compiling()):
                check_proportions(pixels.shape[2], pixels.shape[3], self.size)
            pixels = _resize_shorter_side(pixels, self.size, self.interpolation)
        else:
            pixels = functional.interpolate(pixels, self.size, mode=self.interpolation, antialias=True)
        if self.crop:
            pixels = _crop_centre(pixels, *self.crop, self.crop_rounds_down)
        return pixels.clamp(0, 255)

    def fit(self, image: np.ndarray) -> Tensor:
        """One decoded image as uint8 [*shape, 3], the form that is augmented and remembered."""
        pixels = torch.from_numpy(image)
        if image.shape[:2] == self.size and self.crop is None:
            return pixels
        return self.resize(pixels[None])[0].round().byte().permute(1, 2, 0).contiguous()


class Normalise(nn.Module):
    """Float RGB from 0 to 255 to the scale, and the number of channels, that a backbone expects."""

    scale: Tensor
    shift: Tensor
    luma: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        mean, std = torch.tensor([preprocessing.mean, preprocessing.std]).float()[:, :, None, None]
        self.grey = len(mean) == 1
        self.register_buffer("scale", 1 / (255 * std), persistent=False)
        self.register_buffer("shift", -mean / std, persistent=False)
        self.register_buffer("luma", torch.tensor([0.299, 0.587, 0.114])[:, None, None], persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        if self.grey:
            pixels = (pixels * self.luma).sum(1, keepdim=True)
        return pixels * self.scale + self.shift


# Both are scripted under tracing, which would otherwise fix the example's proportions in the graph.
@torch.jit.script_if_tracing
def _resize_shorter_side(pixels: Tensor, size: int, mode: str) -> Tensor:
    height, width = pixels.shape[2], pixels.shape[3]
    shorter = min(height, width) if torch.jit.is_scripting() else torch.sym_min(height, width)
    resized = [size * height // shorter, size * width // shorter]
    return functional.interpolate(pixels, resized, mode=mode, antialias=True)  # type: ignore[arg-type]


@torch.jit.script_if_tracing
def _crop_centre(pixels: Tensor, height: int, width: int, down: bool) -> Tensor:
    for axis, side in ((2, height), (3, width)):
        spare = pixels.shape[axis] - side
        start = spare // 2 if down else (spare + spare // 2 % 2) // 2
        pixels = pixels.index_select(axis, torch.arange(side, device=pixels.device) + start)
    return pixels
