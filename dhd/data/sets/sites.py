"""Which camera or site each image comes from, by a table's column or by its folder."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat, takewhile
from os import PathLike
from pathlib import PureWindowsPath

import numpy as np

from dhd.data.images.conversion import Conversion
from dhd.data.images.image_set import ImageSet
from dhd.data.images.labels import LabelledImages, label_names, natural_order
from dhd.data.images.parts import parts_of
from dhd.data.sets.opening import Data, Files, open_column, open_labelled
from dhd.errors import DhdError

FOLDER = "folder"

Sites = dict[str, np.ndarray]
"""The places of each site's images. Those that belong to none are under an empty name."""


class Divider:
    """Divides the images of `data` `by` a column, or by "folder" if no column has that name.

    A missing column is refused at once. An image's folder is the first in which the paths differ.
    """

    def __init__(self, data: Data, by: str) -> None:
        self._by, self._cells = by, None
        if by != FOLDER:
            self._cells = open_column(data, by)
        elif isinstance(data, Files | str | PathLike):
            with suppress(DhdError):
                self._cells = open_column(data, by)

    def sites(self, images: ImageSet, labels: Sequence[str] | None = None) -> Sites:
        """A folder that is an image's label is not its site."""
        names, cells = [images.name(index) for index in range(len(images))], self._cells
        found = _folders(names, labels) if cells is None else [_composed(cells[name].strip()) for name in names]
        if not any(found):
            lacking = "is in a folder that could be its site" if cells is None else f"has a {self._by}"
            raise DhdError(f"{images.origin}: no image {lacking}.")
        places: dict[str, list[int]] = {}
        for index, site in enumerate(found):
            places.setdefault(site, []).append(index)
        return {site: np.array(places[site]) for site in sorted(places, key=natural_order)}


def open_labelled_sites(data: Data, conversion: Conversion, classes: Sequence[str]) -> LabelledImages:
    """`open_labelled`, but folders that are not `classes` and hold only those are sites, as in site/class/image."""
    with warnings.catch_warnings(record=True, action="always") as said:
        labelled = open_labelled(data, conversion)
    paths = [_path(labelled.images.name(index)) for index in range(len(labelled.labels))]
    known, outer = set(classes), ["".join(path[:1]) for path in paths]
    if nested := outer == labelled.labels and not known >= set(outer) and all(len(path) > 1 for path in paths):
        labelled = LabelledImages(labelled.images, [next(filter(known.__contains__, one[1:]), one[1]) for one in paths])
    for one in said:
        if not (nested and "first-level folders" in str(one.message)):
            warnings.warn(one.message, stacklevel=1)
    return labelled


def _folders(names: list[str], labels: Sequence[str] | None) -> list[str]:
    paths = [_path(name) for name in names]
    for path, label in zip(paths, labels or repeat(""), strict=False):
        if label in path:
            path.remove(label)
    shared = len([*takewhile(lambda level: len(set(level)) == 1, zip(*paths, strict=False))])
    # If all are in one folder, that is the one site.
    depth = shared if any(len(path) > shared for path in paths) else max(0, shared - 1)
    return ["".join(path[depth : depth + 1]) for path in paths]


def _path(name: str) -> list[str]:
    """The folders of an image's file, which a table from Windows may have divided by backslashes."""
    return [_composed(part) for part in PureWindowsPath(parts_of(name).file).parts[:-1]]


def _composed(name: str) -> str:
    """Spelt as a label would be."""
    return name and label_names([name], "")[0]
