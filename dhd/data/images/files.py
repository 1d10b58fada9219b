"""Images that are files."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from itertools import islice
from pathlib import Path

import numpy as np

from dhd.data.images.decoding import decode_file, unreadable
from dhd.data.images.image_set import ImageSet
from dhd.errors import DhdError

SKIP_ADVICE = " --skip-bad goes on without it."
_LARGE_BYTES, _SAMPLED = 4096, 8


class ImageFiles(ImageSet):
    """Image files named relative to `folder`, or by absolute paths. They lie at `places` if those are given."""

    def __init__(self, origin: str, folder: Path, names: list[str], places: list[str] | None = None) -> None:
        super().__init__(origin)
        self._folder = folder.absolute()
        self._names = names
        self._places = places or names

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        """The path as it was listed."""
        return self._names[index]

    def path(self, index: int) -> Path:
        """Where the file is. A list may spell it with Windows's backslashes or another system's accents."""
        name = self._places[index]
        if name.isascii() and "\\" not in name:
            return self._folder / name
        if os.path.lexists(self._folder / name):
            return self._folder / name
        return reduce(_as_spelt_in, Path(name.replace("\\", "/")).parts, self._folder)

    def exists(self, index: int) -> bool:
        """Whether there is a file of that name."""
        return os.path.lexists(self.path(index))

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """Decode the file. Safe to call from several threads."""
        with self._advised():
            return decode_file(self.path(index), self.conversion, side)

    def suits_threads(self) -> bool:
        """Unless the files are tiny."""
        return has_large_files(map(self.path, range(len(self))))

    def _content(self, index: int) -> bytes:
        with self._advised():
            return file_bytes(self.path(index))

    @contextmanager
    def _advised(self) -> Iterator[None]:
        try:
            yield
        except DhdError as error:
            raise DhdError(f"{error}{SKIP_ADVICE * (len(self) > 1)}") from error


def _as_spelt_in(folder: Path, name: str) -> Path:
    """Each part of a path may have been made on another system, so each has its own spelling of accents."""
    paths = [folder / name, *(folder / unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]
    return next(filter(os.path.lexists, paths), paths[0])


def has_large_files(paths: Iterable[Path]) -> bool:
    """Judged by the first few. A tiny file's time is spent in Python, where threads only get in each other's way."""
    with suppress(OSError, ValueError):
        return any(path.stat().st_size >= _LARGE_BYTES for path in islice(paths, _SAMPLED))
    return False


def file_bytes(path: Path) -> bytes:
    """The whole file, or a `DhdError` that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from error
