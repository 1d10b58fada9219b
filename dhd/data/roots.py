"""Finding a list's images on this machine, when the list was written on another."""

import os
import re
from pathlib import Path

from dhd.data.files import ImageFiles
from dhd.errors import DhdError

_ABSOLUTE = re.compile(r"[/\\]|[A-Za-z]:[/\\]")
_SEPARATOR = re.compile(r"[/\\]+")
_PATHS_TRIED = 200


def locate(listing: Path, paths: list[str], root: Path | None) -> ImageFiles:
    """The listed `paths`, with `root` in place of as many of their leading folders as makes them exist.

    Only folders that all of them share are replaced, so a missing file is never taken for another of its name.
    One `root` serves all of a command's lists, so a list whose files are elsewhere is read as it is written.
    """
    as_written = ImageFiles(str(listing), listing.parent, paths)
    if root is None:
        return as_written
    if not root.is_dir():
        raise DhdError(f"The root {root} is not a folder.")
    rooted = [ImageFiles(str(listing), root, paths, prefix) for prefix in _shared_prefixes(paths)]
    tried = range(0, len(paths), max(1, len(paths) // _PATHS_TRIED))
    return max([*rooted, as_written], key=lambda images: sum(map(images.exists, tried)))


def _shared_prefixes(paths: list[str]) -> list[str]:
    """The leading folders of the absolute paths, or of all if there are none, from the fewest to the most."""
    absolute = list(filter(_ABSOLUTE.match, paths))
    shared = os.path.commonprefix(absolute or paths)  # noqa: RUF071 - they may be another system's paths
    prefixes = [shared[: separator.end()] for separator in _SEPARATOR.finditer(shared)]
    return prefixes if absolute and prefixes else ["", *prefixes]
