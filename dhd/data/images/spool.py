"""Keeping what was slow to come by, such as a bucket's files, for when it is read again."""

import shutil
import tempfile
import threading
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

_LEAST_BYTES, _LENGTH_BYTES = 2**27, 8
# Each of the two files stops at this part of the disk's free space.
_MOST_OF_THE_DISK = 0.25


class _Volume:
    """A temporary file with no name, for the part of the log from `start` on."""

    def __init__(self, start: int) -> None:
        self.start, self.file = start, tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - it lives as long as this
        self.room = _MOST_OF_THE_DISK * shutil.disk_usage(tempfile.gettempdir()).free
        weakref.finalize(self, self.file.close)


class Spool:
    """Bytes for each of `count` indices, in a log on the disk whose older half is dropped as it grows.

    It reaches as far back as its reader has gone, so one pass keeps little, and training keeps all that fits.
    It only saves time: without a disk it is empty, and so is a pickled one.
    """

    def __init__(self, count: int) -> None:
        self._places = np.zeros(count, np.int64)  # 0 is nowhere.
        self._end, self._reach = 1, _LEAST_BYTES
        self._volumes, self._lock = deque[_Volume](maxlen=2), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (len(self._places),)

    def __contains__(self, index: int) -> bool:
        return bool(self._volumes) and self._places[index] >= self._volumes[0].start

    def get(self, index: int) -> bytes | None:
        """What was put there, if it is still kept."""
        with self._lock:
            place = int(self._places[index])
            if index not in self:
                self._reach = max(self._reach, self._end - place if place else 0)
                return None
            volume = self._volumes[-1 if place >= self._volumes[-1].start else 0]
            volume.file.seek(place - volume.start)
            return volume.file.read(int.from_bytes(volume.file.read(_LENGTH_BYTES)))

    def put(self, index: int, content: bytes) -> None:
        """Keep it, unless it is kept."""
        with self._lock, suppress(OSError):
            if index in self:
                return
            if not self._volumes or self._end - self._volumes[-1].start > min(self._reach, self._volumes[-1].room):
                self._volumes.append(_Volume(self._end))
            volume, record = self._volumes[-1], len(content).to_bytes(_LENGTH_BYTES) + content
            volume.file.seek(self._end - volume.start)
            if volume.file.write(record) == len(record):
                self._places[index], self._end = self._end, self._end + len(record)
