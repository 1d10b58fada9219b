"""An argument that takes one set of images, or a list of such sets."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePath

from torch.utils.data import Dataset

from dhd.data.images.conversion import Conversion
from dhd.data.images.formats import IMAGE_SUFFIXES
from dhd.data.images.image_set import ImageSet, Joined
from dhd.data.images.labels import LabelledImages
from dhd.data.images.parts import parts_of
from dhd.data.sets.opening import Data, Files, open_images


def several(given: Data | Sequence[Data] | None) -> list[Data]:
    """A list whose entries are paths, or pairs of many images and their labels, is several sets."""
    if given is None:
        return []
    if isinstance(given, tuple) and all(isinstance(entry, str | os.PathLike | Files) for entry in given):
        return list(given)
    return list(given) if isinstance(given, list) and all(map(_is_set, given)) else [given]


class Sites(Joined):
    """Several targets as one. Their images may have the same names, so each name begins with its target's."""

    def name(self, index: int) -> str:
        part, place = self._locate(index)
        # Of a link, a table's reader would keep only the path.
        origin, name = part.origin.rpartition("://")[2].rstrip("/"), part.name(place)
        file = parts_of(name).file
        # The images of one video or one shard have its name already.
        is_alone = (file != name or len(part) == 1) and PurePath(origin).name == file
        return f"{origin.removesuffix(file)}{name}" if is_alone else f"{origin}/{name}"

    def _through(self, conversion: Conversion) -> ImageSet:
        return Sites([part.converted(conversion) for part in self._parts])


def reading_flags(data: Data | Sequence[Data]) -> dict[str, object]:
    """How `data`, or the first of several, is read, for a command that has to read the same images."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return {name: one for name, one in vars(first).items() if name != "path"} if isinstance(first, Files) else {}


def as_one(given: Data | Sequence[Data], conversion: Conversion) -> Data:
    """Several sets as `Sites`. A list of image files is one set already."""
    sets = several(given)
    suffixes = {Path(one).suffix.lower() for one in sets if isinstance(one, str | os.PathLike)}
    if not sets or not suffixes.isdisjoint(IMAGE_SUFFIXES):
        return given
    return sets[0] if len(sets) == 1 else Sites([open_images(one, conversion) for one in sets])


def _is_set(entry: object) -> bool:
    if isinstance(entry, tuple) and len(entry) == 2:
        return isinstance(entry[1], list | tuple | range) or getattr(entry[1], "ndim", 0) > 0
    return isinstance(entry, str | os.PathLike | Files | LabelledImages | Dataset)
