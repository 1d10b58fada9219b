"""Finding a list's images on this machine, when the list was written on another."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dhd.data.images.encoded import file_bytes
from dhd.data.images.files import ImageFiles
from dhd.data.images.formats import IMAGE_SUFFIXES, SHARD_SUFFIXES, VIDEO_SUFFIXES
from dhd.data.images.parts import parts_of
from dhd.data.images.places import Place, Url, is_file, resolved
from dhd.data.tables.label_studio import before_upload
from dhd.errors import DhdError

_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_SEPARATOR = re.compile(r"[/\\]+")
_IMAGES_LEVEL = re.compile(r"(?<![^/\\])images[/\\]+", re.IGNORECASE)
# Folders whose names do not tell one set of images from another.
_NAMELESS = re.compile(r"|\.\.?|\w:|\d{1,3}|(jpeg)?images?|imgs?|data|upload", re.IGNORECASE)
_PATHS_TRIED, _URLS_TRIED = 200, 20


@dataclass(frozen=True)
class _Reading:
    """`folder` stands in for each path's `prefix`, and the rest is `respelt`."""

    folder: Place
    prefix: str
    respelt: Callable[[str], str]


def locate(listing: Place, paths: list[str], root: Place | None) -> ImageFiles:
    """The listed `paths`, with `root` in place of as many of their leading folders as makes them exist.

    Only folders that all of them share are replaced, so a missing file is never taken for another of its name.
    One `root` serves all of a command's lists, so a list whose files are elsewhere is read as it is written.
    """
    if root is not None and not root.is_dir():
        raise DhdError(f"The root {root} is not a folder.")
    files = [parts_of(path).file for path in paths]
    finder = _Finder(listing, files, _URLS_TRIED if isinstance(root or listing, Url) else _PATHS_TRIED)
    prefixes = _shared_prefixes(files)
    places = [*((root, prefix) for prefix in prefixes if root), (listing.parent, "")]
    reading = finder.best(places)
    if reading.prefix and finder.count(reading):
        _check_stand_in(finder, reading, prefixes[-1])
    return finder.files(reading, files, paths)


class _Finder:
    """Tries readings of a list on some of its paths."""

    def __init__(self, listing: Place, paths: list[str], tried: int) -> None:
        self.listing = listing
        self.tried = paths[:: max(1, len(paths) // tried)]
        self._names_by_stem = cache(_names_by_stem)

    def best(self, places: list[tuple[Place, str]]) -> _Reading:
        """The first of the readings that find the most files."""
        readings = [_Reading(folder, prefix, way) for folder, prefix in places for way in _RESPELLINGS]
        complete = (reading for reading in readings if self.count(reading) == len(self.tried))
        return next(complete, None) or max(readings, key=self.count)

    def count(self, reading: _Reading) -> int:
        """How many of the paths that are tried lead to a file of their own."""
        files = self.files(reading, self.tried)
        found = [index for index in range(len(files)) if is_file(files.path(index))]
        merges = len({files.path(index) for index in found}) < len({self.tried[index] for index in found})
        return 0 if merges and reading.respelt is not str else len(found)

    def files(self, reading: _Reading, paths: list[str], names: list[str] | None = None) -> ImageFiles:
        """The files that `paths` stand for, perhaps under other `names`."""
        places = [reading.respelt(path.removeprefix(reading.prefix)) for path in paths]
        places = [self._with_extension(reading.folder, place) for place in places]
        return ImageFiles(str(self.listing), reading.folder, names or paths, places)

    def _with_extension(self, folder: Place, place: str) -> str:
        if place.lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES + SHARD_SUFFIXES):
            return place
        path = folder / place.replace("\\", "/")
        names = self._names_by_stem(path.parent).get(path.name, [])
        if len(names) > 1:
            raise DhdError(
                f"{self.listing}: {place} could be {' or '.join(sorted(names))}. List it with its extension."
            )
        return place + Path(names[0]).suffix if names and not path.is_file() else place


def _without_images_level(path: str) -> str:
    return _IMAGES_LEVEL.sub("", path)


def _in_images(path: str) -> str:
    return f"images/{path}"


def _with_images_level(path: str) -> str:
    return _SEPARATOR.sub("/images/", path, count=1)


_RESPELLINGS = (str, _without_images_level, _in_images, _with_images_level, before_upload)


def _names_by_stem(folder: Place) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in folder.names() if isinstance(folder, Url) else next(os.walk(folder), ("", [], []))[2]:
        if "/" not in name and name.lower().endswith(IMAGE_SUFFIXES):
            names.setdefault(name.rpartition(".")[0], []).append(name)
    return names


def _shared_prefixes(paths: list[str]) -> list[str]:
    """The leading folders of the absolute paths, or of all if there are none, from the fewest to the most."""
    absolute = list(filter(_ABSOLUTE.match, paths))
    shared = os.path.commonprefix(absolute or paths)  # noqa: RUF071 - they may be another system's paths
    prefixes = [shared[: separator.end()] for separator in _SEPARATOR.finditer(shared)]
    return prefixes if absolute and prefixes else ["", *prefixes]


def _check_stand_in(finder: _Finder, reading: _Reading, shared: str) -> None:
    """Domains often have files of the same names, so a root that replaces a folder of another name is in doubt."""
    root = resolved(reading.folder)
    replaced, kept = _telling_names(reading.prefix), _telling_names(shared.removeprefix(reading.prefix))
    own = _telling_names(str(root))[-1:] + _telling_names(str(root if isinstance(root, Url) else root.resolve()))[-1:]
    if not replaced or replaced[-1] in own:
        return
    ours = finder.files(reading, finder.tried)
    for rival in _rivals(finder, root, reading.prefix):
        theirs = finder.files(rival, finder.tried)
        for first, second in ((ours.path(index), theirs.path(index)) for index in range(len(ours))):
            if is_file(first) and is_file(second) and file_bytes(first) != file_bytes(second):
                raise DhdError(
                    f"{finder.listing} lists the images of {replaced[-1]}, such as {second}, but --root leads to "
                    f"{first}, another image of that name. Give the folder above both as --root."
                )
    if kept:
        return
    # Under a folder of the same name, it is another domain, unless that is the very folder and one was renamed.
    if replaced[-2:-1] == _telling_names(str(root))[-2:-1] != [] and not Path(reading.prefix).is_relative_to(
        str(root.parent)
    ):
        raise DhdError(
            f"{finder.listing} lists the images of {replaced[-1]}, but --root leads to those of {own[0]}. "
            f"Give the folder above {replaced[-1]} as --root. If they are the same, link to it under that name."
        )
    doubt = f"{reading.folder} is read in place of {reading.prefix}, though their names differ"
    warnings.warn(f"{finder.listing}: {doubt}. Check that it holds the listed images.", stacklevel=1)


def _rivals(finder: _Finder, root: Place, prefix: str) -> Iterator[_Reading]:
    """The list as it is written, and under the folders above the root with more of its own folders kept."""
    yield finder.best([(finder.listing.parent, "")])
    shorter = ["", *(prefix[: separator.end()] for separator in _SEPARATOR.finditer(prefix))]
    telling = [start for start in shorter if _telling_names(prefix.removeprefix(start))]
    for above in (root.parent, root.parent.parent, root.parent.parent.parent):
        yield finder.best([(above, start) for start in telling])


def _telling_names(folders: str) -> list[str]:
    return [name.casefold() for name in _SEPARATOR.split(folders) if not _NAMELESS.fullmatch(name)]
