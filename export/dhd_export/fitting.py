"""What a server does to an image for a graph that does not resize."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image


class Fitting(NamedTuple):
    """Resize to `size`, which is a height and a width or else the shorter side, and take any `crop` from the centre."""

    size: int | Sequence[int]
    crop: Sequence[int] | None
    interpolation: str
    crop_rounds_down: bool

    def apply(self, image: np.ndarray) -> np.ndarray:
        """uint8 [H, W, 3] of any size to the graph's."""
        given, size = image.shape[:2], self.size
        height, width = (size * side // min(given) for side in given) if isinstance(size, int) else size
        resized = np.asarray(
            Image.fromarray(image).resize((width, height), Image.Resampling[self.interpolation.upper()])
        )
        rows, columns = self.crop or (height, width)
        top, left = ((int if self.crop_rounds_down else round)(spare / 2) for spare in (height - rows, width - columns))
        return resized[top : top + rows, left : left + columns]

    def steps(self) -> Iterator[str]:
        """The same in sentences."""
        if isinstance(self.size, int):
            target = f"a shorter side of {self.size}, keeping its proportions and rounding the longer side down"
        else:
            target = "a height of {} and a width of {}".format(*self.size)
        yield (
            f"Resize it to {target}. Use Pillow's `{self.interpolation.upper()}` filter or torch's "
            f"`{self.interpolation}` with `antialias=True`. OpenCV's filter of that name gives other answers."
        )
        if self.crop:
            rounding = "down" if self.crop_rounds_down else "to even"
            yield (
                f"Crop it to a height of {self.crop[0]} and a width of {self.crop[1]}. Each offset is half of the "
                f"spare pixels, rounded {rounding}."
            )
