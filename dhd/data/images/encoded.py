"""Images that are stored as image files, wherever those lie."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dhd.data.images.decoding import decode_file, jpeg_shape, unreadable
from dhd.data.images.image_set import ImageSet
from dhd.data.images.places import File
from dhd.errors import DhdError

SKIP_ADVICE = " --skip-bad goes on without it."


class EncodedImages(ImageSet):
    """An image's content is its file's bytes, so it is the same in a folder, a shard and a bucket."""

    @abstractmethod
    def _file(self, index: int) -> File:
        """That image's file."""

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """Decode the file. Safe to call from several threads."""
        with self._advised():
            return decode_file(self._file(index), self.conversion, side)

    def shape(self, index: int) -> tuple[int, int]:
        """A JPEG file's header is enough."""
        with self._advised():
            found = jpeg_shape(self._file(index))
        return found or super().shape(index)

    def _content(self, index: int) -> bytes:
        with self._advised():
            return file_bytes(self._file(index))

    @contextmanager
    def _advised(self) -> Iterator[None]:
        try:
            yield
        except DhdError as error:
            raise DhdError(f"{error}{SKIP_ADVICE * (len(self) > 1)}") from error


def file_bytes(path: File) -> bytes:
    """The whole file, or a `DhdError` that names it."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(str(path), error) from error
