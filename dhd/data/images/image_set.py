"""The one view of images that the rest of the package has."""

import copy
import hashlib
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from dhd.data.images.boxes import Box
from dhd.data.images.conversion import PLAIN, Conversion

DIGEST_BYTES = 16

Measure = Callable[["ImageSet", int], bytes]


class Moment(NamedTuple):
    """A frame's `video`, and a number that grows with its time in that."""

    video: str
    stamp: int


class ImageSet(ABC):
    """Images in a fixed order, read on demand, with no labels.

    `origin` says where they came from, for messages: a path, or words such as "the array".
    `conversion` makes 8-bit RGB of those that are deeper or transparent.
    """

    def __init__(self, origin: str, conversion: Conversion = PLAIN) -> None:
        self.origin = origin
        self.conversion = conversion
        self._measured: dict[Measure, dict[int, bytes]] = {}

    @abstractmethod
    def __len__(self) -> int:
        """The number of images."""

    @abstractmethod
    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """One image as a new uint8 `[H, W, 3]` RGB array. Raises `DhdError` if it is broken.

        With `side` it comes smaller where that is quicker, and then with no side under that.
        """

    def suits_threads(self) -> bool:
        """Whether reading on several threads at once is safe, and slow enough to gain from it."""
        return False

    def is_remote(self) -> bool:
        """Whether each image is a request to a server, so that more threads than cores gain."""
        return False

    def shape(self, index: int) -> tuple[int, int]:
        """The height and width of what `read` gives."""
        height, width, _ = self.read(index).shape
        return height, width

    def name(self, index: int) -> str:
        """What the user calls this image: its relative or listed path, or else its index."""
        return str(index)

    def box(self, index: int) -> Box | None:
        """Where a crop lies in its image."""
        return None

    def has_boxes(self) -> bool:
        """Whether any image may have a `box`. Every view of a set gives the same answer."""
        return False

    def moment(self, index: int) -> Moment | None:
        """Where a frame lies in its video."""
        return None

    def has_frames(self) -> bool:
        """Whether any image may have a `moment`."""
        return False

    def digest(self, index: int) -> bytes:
        """Sixteen bytes that depend on the image's content alone, never on its name or place."""
        return self.measured(_digest, index)

    def measured(self, measure: Measure, index: int) -> bytes:
        """What `measure` gives for one image. It is computed once, for this set and all its views."""
        if index not in (known := self._measured.setdefault(measure, {})):
            known[index] = measure(self, index)
        return known[index]

    def subset(self, indices: Iterable[int]) -> "ImageSet":
        """A view of these images, in this order, under the names they have here."""
        return Joined([self], indices if isinstance(indices, range) else [int(index) for index in indices])

    def converted(self, conversion: Conversion) -> "ImageSet":
        """The same images through another `conversion`. `PLAIN` leaves them as they are."""
        return self if conversion in (PLAIN, self.conversion) else self._through(conversion)

    def _through(self, conversion: Conversion) -> "ImageSet":
        twin = copy.copy(self)
        twin.conversion, twin._measured = conversion, {}
        return twin

    def _content(self, index: int) -> bytes:
        return pixel_content(self.read(index))


def _digest(images: ImageSet, index: int) -> bytes:
    return hashlib.sha256(images._content(index)).digest()[:DIGEST_BYTES]


def pixel_content(pixels: np.ndarray) -> bytes:
    """What is digested for an image that has no file: its shape and its pixels."""
    return str(pixels.shape).encode() + pixels.tobytes()


class Joined(ImageSet):
    """Several sets, one after the other, or the `chosen` places among them, under the names that they have there."""

    def __init__(self, parts: list[ImageSet], chosen: Sequence[int] | None = None) -> None:
        super().__init__(" and ".join(part.origin for part in parts), parts[0].conversion if parts else PLAIN)
        *self._starts, total = accumulate(map(len, parts), initial=0)
        self._parts, self._chosen = parts, range(total) if chosen is None else chosen

    def __len__(self) -> int:
        return len(self._chosen)

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        part, place = self._locate(index)
        return part.read(place, side)

    def suits_threads(self) -> bool:
        return all(part.suits_threads() for part in self._parts)

    def name(self, index: int) -> str:
        part, place = self._locate(index)
        return part.name(place)

    def box(self, index: int) -> Box | None:
        part, place = self._locate(index)
        return part.box(place)

    def has_boxes(self) -> bool:
        return any(part.has_boxes() for part in self._parts)

    def moment(self, index: int) -> Moment | None:
        part, place = self._locate(index)
        return part.moment(place)

    def has_frames(self) -> bool:
        return any(part.has_frames() for part in self._parts)

    def is_remote(self) -> bool:
        return any(part.is_remote() for part in self._parts)

    def shape(self, index: int) -> tuple[int, int]:
        part, place = self._locate(index)
        return part.shape(place)

    def measured(self, measure: Measure, index: int) -> bytes:
        part, place = self._locate(index)
        return part.measured(measure, place)

    def _locate(self, index: int) -> tuple[ImageSet, int]:
        number = bisect_right(self._starts, self._chosen[index]) - 1
        return self._parts[number], self._chosen[index] - self._starts[number]

    def _through(self, conversion: Conversion) -> ImageSet:
        twin = Joined([part.converted(conversion) for part in self._parts], self._chosen)
        twin.origin = self.origin
        return twin
