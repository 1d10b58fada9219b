"""Images that are files."""

import os
import unicodedata
from pathlib import Path

import numpy as np

from dhd.data.decoding import decode_file, unreadable
from dhd.data.image_set import ImageSet


class ImageFiles(ImageSet):
    """Image files named relative to `folder`, or by absolute paths."""

    def __init__(self, origin: str, folder: Path, names: list[str]) -> None:
        super().__init__(origin)
        self._folder = folder.absolute()
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def name(self, index: int) -> str:
        """The path as it was listed."""
        return self._names[index]

    def path(self, index: int) -> Path:
        """Where the file is. A list may spell it with Windows's backslashes or macOS's accents."""
        name = self._names[index]
        portable = unicodedata.normalize("NFC", name.replace("\\", "/"))
        if portable != name and not os.path.lexists(self._folder / name):
            name = portable
        return self._folder / name

    def read(self, index: int) -> np.ndarray:
        """Decode the file. Safe to call from several threads."""
        return decode_file(self.path(index))

    def _content(self, index: int) -> bytes:
        return file_bytes(self.path(index))


def file_bytes(path: Path) -> bytes:
    """The whole file, or a `DhdError` that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from error
