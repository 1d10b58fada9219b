"""A stream's predictions as CSV, each batch flushed as it is made."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dhd.errors import DhdError
from dhd.model.prediction_rows import csv_rows
from dhd.model.predictions import Predictions

STANDARD_STREAM = Path("-")


class PredictionLog:
    """Writes to `path`, or to standard output for "-". An old file stays whole until there is a first prediction.

    `mark` is the length and the checksum of all that has been written, by which a resumed run knows its own file.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.mark = [0, 0]

    def write(self, predictions: Predictions) -> None:
        """Add rows, after the header if they are the first."""
        length, checksum = self.mark
        content = csv_rows(predictions, header=not length)
        with self._explained():
            if self._path == STANDARD_STREAM:
                sys.stdout.buffer.write(content)
                sys.stdout.buffer.flush()
            else:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab" if length else "wb") as file:
                    file.write(content)
        self.mark = [length + len(content), zlib.crc32(content, checksum)]

    def settle(self) -> None:
        """Make sure that the rows are on the disk, before a checkpoint counts on them."""
        if self._is_file():
            with self._explained(), self._path.open("rb+") as file:
                os.fsync(file.fileno())

    def resume(self, mark: list[int], repeatable: bool) -> None:
        """Go on from `mark`. Later rows are dropped if they are `repeatable`, and otherwise only a cut-off one is."""
        self.mark = length, checksum = list(mark)
        if self._path == STANDARD_STREAM or not length:
            return
        with self._explained():
            content = self._path.read_bytes() if self._is_file() else b""
            if zlib.crc32(content[:length]) != checksum:
                raise DhdError(f"{self._path}: does not hold the stopped run's predictions, so it cannot be continued.")
            kept = content[: length if repeatable else content.rfind(b"\n") + 1]
            os.truncate(self._path, len(kept))
        self.mark = [len(kept), zlib.crc32(kept)]

    def _is_file(self) -> bool:
        return self._path != STANDARD_STREAM and self._path.is_file()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise DhdError(f"{self._path}: cannot be written ({error.strerror}).") from error
