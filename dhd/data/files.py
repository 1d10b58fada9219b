"""Images that are files."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from dhd.data.decoding import decode_file, unreadable
from dhd.data.image_set import ImageSet
from dhd.errors import DhdError

SKIP_ADVICE = " --skip-bad goes on without it."


class ImageFiles(ImageSet):
    """Image files named relative to `folder`, or by absolute paths. `folder` stands in for a name's `prefix`."""

    def __init__(self, origin: str, folder: Path, names: list[str], prefix: str = "") -> None:
        super().__init__(origin)
        self._folder = folder.absolute()
        self._names = names
        self._prefix = prefix

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        """The path as it was listed."""
        return self._names[index]

    def path(self, index: int) -> Path:
        """Where the file is. A list may spell it with Windows's backslashes or another system's accents."""
        name = self._names[index].removeprefix(self._prefix)
        if name.isascii() and "\\" not in name:
            return self._folder / name
        portable = [unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD")]
        paths = [self._folder / spelling for spelling in (name, *portable)]
        return next(filter(os.path.lexists, paths), paths[1])

    def exists(self, index: int) -> bool:
        """Whether there is a file of that name."""
        return os.path.lexists(self.path(index))

    def read(self, index: int) -> np.ndarray:
        """Decode the file. Safe to call from several threads."""
        try:
            return decode_file(self.path(index), self.window)
        except DhdError as error:
            raise DhdError(f"{error}{SKIP_ADVICE * (len(self) > 1)}") from error

    def _content(self, index: int) -> bytes:
        return file_bytes(self.path(index))


def file_bytes(path: Path) -> bytes:
    """The whole file, or a `DhdError` that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from error
