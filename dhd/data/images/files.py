"""Images that are files."""

import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from itertools import islice
from pathlib import Path

from dhd.data.images.encoded import EncodedImages
from dhd.data.images.places import File, Held, Place, Url
from dhd.data.images.spool import Spool

LARGE_BYTES, _SAMPLED = 4096, 8


class ImageFiles(EncodedImages):
    """Image files named relative to `folder`, or by absolute paths. They lie at `places` if those are given."""

    def __init__(self, origin: str, folder: Place, names: list[str], places: list[str] | None = None) -> None:
        super().__init__(origin)
        self._folder = folder.absolute()
        self._names = names
        self._places = places or names
        self._fetched = Spool(len(names) * self.is_remote())

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        """The path as it was listed."""
        return self._names[index]

    def path(self, index: int) -> Place:
        """Where the file is. A list may spell it with Windows's backslashes or another system's accents."""
        name = self._places[index]
        if isinstance(self._folder, Url):
            return self._folder / name.replace("\\", "/")
        if name.isascii() and "\\" not in name:
            return self._folder / name
        if os.path.lexists(self._folder / name):
            return self._folder / name
        return reduce(_as_spelt_in, Path(name.replace("\\", "/")).parts, self._folder)

    def exists(self, index: int) -> bool:
        """Whether there is a file of that name."""
        return path.is_file() if isinstance(path := self.path(index), Url) else os.path.lexists(path)

    def chosen(self, indices: list[int], names: list[str] | None = None) -> "ImageFiles":
        """Some of the files, perhaps under other `names`."""
        places = [self._places[index] for index in indices]
        return ImageFiles(self.origin, self._folder, names or [self._names[index] for index in indices], places)

    def suits_threads(self) -> bool:
        """Unless the files are tiny and near."""
        return has_large_files(map(self.path, range(len(self))))

    def is_remote(self) -> bool:
        return isinstance(self._folder, Url)

    def _file(self, index: int) -> File:
        if not isinstance(path := self.path(index), Url):
            return path
        if (content := self._fetched.get(index)) is None:
            self._fetched.put(index, content := path.read_bytes())
        return Held(str(path), content)


def _as_spelt_in(folder: Path, name: str) -> Path:
    """Each part of a path may have been made on another system, so each has its own spelling of accents."""
    paths = [folder / name, *(folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return next(filter(os.path.lexists, paths), paths[0])


def has_large_files(paths: Iterable[Place]) -> bool:
    """Judged by the first few. A tiny file's time is spent in Python, where threads only get in each other's way."""
    with suppress(OSError, ValueError):
        return any(isinstance(path, Url) or path.stat().st_size >= LARGE_BYTES for path in islice(paths, _SAMPLED))
    return False
