"""One image for each box."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from dhd.data.images.boxes import Box
from dhd.data.images.conversion import Conversion
from dhd.data.images.encoded import SKIP_ADVICE
from dhd.data.images.image_set import ImageSet
from dhd.data.images.parts import Region
from dhd.errors import DhdError

_WHOLE = Region(np.nan, np.nan, np.nan, np.nan)


class Crops(ImageSet):
    """Each of `boxes` is an index into the `wholes` and a region of that image, or None for all of it."""

    def __init__(self, wholes: ImageSet, boxes: Iterable[tuple[int, Region | None]]) -> None:
        super().__init__(wholes.origin, wholes.conversion)
        kinds = [("whole", np.int64), ("edges", np.float64, 4), ("relative", bool)]
        self._boxes = np.fromiter(((at, (one or _WHOLE)[:4], bool(one and one.relative)) for at, one in boxes), kinds)
        self._wholes, self._shapes = wholes, np.zeros((len(wholes), 2), np.int32)
        self._last: tuple[int, np.ndarray] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def __len__(self) -> int:
        return len(self._boxes)

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """The part of the box that lies in the image. An image's boxes share one decoding if they come together."""
        whole, last = self._whole(index), self._last
        if last is None or last[0] != whole:
            self._last = last = whole, self._wholes.read(whole)
        height, width = self._shapes[whole] = last[1].shape[:2]
        left, top, right, bottom = (max(0, edge) for edge in self._box(index) or (0, 0, width, height))
        if not (crop := last[1][top:bottom, left:right]).size:
            raise DhdError(
                f"{self.origin}: the box {self.name(index)} holds nothing of its image, which is {width} × {height}. "
                f"If the images are crops already, give --boxes none.{SKIP_ADVICE}"
            )
        return crop.copy()

    def suits_threads(self) -> bool:
        return self._wholes.suits_threads()

    def is_remote(self) -> bool:
        return self._wholes.is_remote()

    def name(self, index: int) -> str:
        """The image's name, and the box in pixels if that can be known."""
        whole, edges, relative = self._boxes[index]
        region = Region(*box) if (box := self.box(index)) else relative and Region.of("xyxy", edges, relative=True)
        return f"{self._wholes.name(int(whole))}{region or ''}"

    def box(self, index: int) -> Box | None:
        with suppress(DhdError):  # That is said when it is read.
            return self._box(index)
        return None

    def has_boxes(self) -> bool:
        return True

    def _whole(self, index: int) -> int:
        return int(self._boxes["whole"][index])

    def _box(self, index: int) -> Box | None:
        whole, edges, relative = self._boxes[index]
        if relative:
            if not self._shapes[whole].all():
                self._shapes[whole] = self._wholes.shape(int(whole))
            edges = edges * np.tile(self._shapes[whole, ::-1], 2)
        return None if np.isnan(edges[0]) else Box(*map(round, edges.tolist()))

    def _content(self, index: int) -> bytes:
        return self._wholes.digest(self._whole(index)) + str(self._box(index)).encode()

    def _through(self, conversion: Conversion) -> ImageSet:
        twin = copy.copy(self)
        twin.conversion, twin._measured, twin._wholes = conversion, {}, self._wholes.converted(conversion)
        return twin
