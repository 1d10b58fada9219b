"""Images whose paths arrive on standard input."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from io import BufferedIOBase
from pathlib import Path

from dhd.data.images.conversion import Conversion
from dhd.data.images.files import ImageFiles
from dhd.data.images.image_set import ImageSet, Joined
from dhd.data.images.places import Place, Url, scheme_of
from dhd.data.images.skipping import sort_out, warn_skipped
from dhd.data.sets.camera import Camera, is_camera
from dhd.data.sets.datasets import ImageItems
from dhd.data.sets.files import Files
from dhd.errors import DhdError

Arrival = tuple[ImageSet, list[str] | None]
NOTHING_ARRIVED = "Standard input named no image that could be read."

_BYTES_AT_ONCE, _LONGEST_LINE = 2**16, 2**16


@dataclass(frozen=True)
class Arriving:
    """One path or URL a line. Relative ones start at `root`."""

    lines: BufferedIOBase
    root: Place | None
    skip_bad: bool
    conversion: Conversion

    identity = "standard input"

    def batches(self, size: int, start: int) -> Iterator[Arrival]:
        """Whatever has arrived, up to `size` at a time, so that no image waits for another. None comes twice.

        So a bad path stops the stream only after the good ones that came with it.
        """
        for names in self._names():
            faults: list[DhdError] = []
            for first in range(0, len(names), size):
                images = self._images(names[first : first + size])
                converted = images.converted(self.conversion)
                readable, found = sort_out(converted, range(len(images)))
                faults += found
                if readable:
                    yield converted.subset(readable), None
            stops = bool(faults) and not self.skip_bad
            warn_skipped(faults[stops:])
            if stops:
                raise faults[0]

    def _images(self, names: list[str]) -> ImageSet:
        files = ImageFiles(self.identity, self.root or Path(), names)
        if not (urls := [at for at, name in enumerate(names) if scheme_of(name)]):
            return files
        linked = dict(zip(urls, range(len(names), len(names) + len(urls)), strict=True))
        both = [files, ImageItems(self.identity, [names[at] for at in urls])]
        return Joined(both, [linked.get(at, at) for at in range(len(names))])

    def _names(self) -> Iterator[list[str]]:
        unfinished = b""
        while chunk := self.lines.read1(_BYTES_AT_ONCE):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            if b"\0" in chunk or len(unfinished) > _LONGEST_LINE:
                raise DhdError("Standard input has to hold the paths of images, one a line.")
            yield _decoded(lines)
        yield _decoded([unfinished])


def arrivals_of(files: Files, conversion: Conversion) -> Arriving | Camera | None:
    """The images of `-`, which has paths on standard input, or of a camera's URL. None for stored data."""
    if str(files.path) == "-":
        return Arriving(sys.stdin.buffer, files.root_place, files.skip_bad, conversion)  # type: ignore[arg-type]
    return Camera(url, files.every, conversion) if isinstance(url := files.place, Url) and is_camera(url) else None


def _decoded(lines: list[bytes]) -> list[str]:
    return [os.fsdecode(line).removeprefix("\ufeff").removesuffix("\r") for line in lines if line.strip()]
