"""One image for each box."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np

from dhd.data.images.boxes import Box
from dhd.data.images.conversion import Conversion
from dhd.data.images.encoded import SKIP_ADVICE
from dhd.data.images.image_set import ImageSet, Moment
from dhd.data.images.parts import Region
from dhd.errors import DhdError

_WHOLE = Region(np.nan, np.nan, np.nan, np.nan)
# Proportions that differ by less are the same.
_ROUNDING = 0.02


class Crops(ImageSet):
    """Each of `boxes` is an index into the `wholes` and a region of that image, or None for all of it.

    `stated` may be given the width and the height that each box's file states for its image.
    """

    def __init__(self, wholes: ImageSet, boxes: Iterable[tuple[int, Region | None]]) -> None:
        super().__init__(wholes.origin, wholes.conversion)
        kinds = [("whole", np.int64), ("edges", np.float64, 4), ("relative", bool)]
        self._boxes = np.fromiter(((at, (one or _WHOLE)[:4], bool(one and one.relative)) for at, one in boxes), kinds)
        self._wholes, self._shapes = wholes, np.zeros((len(wholes), 2), np.int32)
        self._last: tuple[int, np.ndarray] | None = None
        self.stated: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_last": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A cluster's worker is sent arrays that it cannot write to."""
        vars(self).update(state, _shapes=state["_shapes"].copy())

    def __len__(self) -> int:
        return len(self._boxes)

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """The part of the box that lies in the image. An image's boxes share one decoding if they come together."""
        whole, last = self._whole(index), self._last
        if last is None or last[0] != whole:
            self._last = last = whole, self._wholes.read(whole)
        height, width = self._shapes[whole] = last[1].shape[:2]
        box = self._box(index) or Box(0, 0, width, height)
        if fault := self._misfit(index, box, width, height):
            raise DhdError(f"{self.origin}: the box {self.name(index)} {fault}.{SKIP_ADVICE}")
        left, top, right, bottom = (max(0, edge) for edge in box)
        return last[1][top:bottom, left:right].copy()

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

    def moment(self, index: int) -> Moment | None:
        return self._wholes.moment(self._whole(index))

    def has_frames(self) -> bool:
        return self._wholes.has_frames()

    def _misfit(self, index: int, box: Box, width: int, height: int) -> str:
        """Why the box cannot have been drawn on an image of that size, if so."""
        size = np.array([box.xmax - box.xmin, box.ymax - box.ymin])
        # Some tables state the box's size, and not the image's.
        if self.stated is not None and (stated := self.stated[index]).min() > 1 and abs(stated - size).max() > 1:
            turned, straight = (abs(np.log(stated[0] / stated[1] * one)) for one in (width / height, height / width))
            if turned < _ROUNDING < straight:
                return (
                    f"is for an image of {stated[0]:g} × {stated[1]:g}, but upright that is {width} × {height}. If it "
                    "was drawn on the stored pixels, remove the photo's EXIF orientation. If not, mend the size"
                )
        if size.min() <= 0:
            return "is under a pixel wide or high"
        advice = "If the images are crops already, give --boxes none"
        if box.xmin >= width or box.ymin >= height or min(box.xmax, box.ymax) <= 0:
            return f"holds nothing of its image, which is {width} × {height}. {advice}"
        if size.tolist() == [width, height] and max(box.xmin, box.ymin) > 1:
            return f"has its image's size, but lies elsewhere. {advice}"
        return ""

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
