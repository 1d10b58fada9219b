"""The images in Parquet files or tar files, read as they are needed."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from dhd.data.images.encoded import SKIP_ADVICE, EncodedImages
from dhd.data.images.files import LARGE_BYTES, ImageFiles
from dhd.data.images.places import Held
from dhd.data.images.skipping import warn_skipped
from dhd.data.images.spool import Spool
from dhd.data.shards.parquet import ParquetShard
from dhd.data.shards.shard import Shard
from dhd.data.shards.tar import TarShard
from dhd.errors import DhdError
from dhd.progress import track

# Threads ask for their images a little out of order.
_NEAR = 32


class Shards(EncodedImages):
    """Those in the `files`, under the name of their file and their own. With `skip_bad`, a broken file has none."""

    def __init__(self, files: ImageFiles, column: str | None = None, skip_bad: bool = False) -> None:
        super().__init__(files.origin)
        self._files, self._shards = files, list[tuple[int, Shard]]()
        for at in track(range(len(files)), "Listing shards"):
            kind = TarShard if files.path(at).suffix.lower() == ".tar" else ParquetShard
            try:
                self._shards.append((at, kind(files.path(at), column)))
            except DhdError as fault:
                if len(files) == 1:
                    raise
                if not skip_bad:
                    raise DhdError(f"{fault}{SKIP_ADVICE}") from fault
                warn_skipped([fault])
        self._starts = list(accumulate((shard.count for _, shard in self._shards), initial=0))
        if not len(self):
            raise DhdError(f"{self.origin} holds no images{f' of the kind {column}' * bool(column)}.")
        self._spool, self._lock, self._large = Spool(len(self)), threading.Lock(), False
        self._reading: tuple[int, Iterator[bytes]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None, "_reading": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def lists_boxes(self) -> bool:
        """Whether any shard has columns that are named like a box's."""
        return any(shard.has_boxes for _, shard in self._shards)

    def name(self, index: int) -> str:
        file, shard, row = self._locate(index)
        return f"{self._files.name(file)}#{shard.name(row)}"

    def records(self) -> Iterator[dict[str, Any]]:
        """What else the shards say of each image."""
        return (record for _, shard in self._shards for record in shard.records())

    def suits_threads(self) -> bool:
        """Unless the images that have been read are tiny."""
        return self._large

    def _file(self, index: int) -> Held:
        file, shard, row = self._locate(index)
        with self._lock:
            if (content := self._spool.get(index)) is None:
                content = self._fetched(index, shard, row)
        self._large |= len(content) >= LARGE_BYTES
        held = Held(f"{self._files.path(file)}#{shard.name(row)}", content)
        if not content:
            raise DhdError(f"{held} holds no image.")
        return held

    def _fetched(self, index: int, shard: Shard, row: int) -> bytes:
        """Reads on if that is no further than beginning anew. All that it passes is kept for a while."""
        start = index - row + shard.start_for(row)
        reading, self._reading = self._reading, None
        earliest = max(index - row + 1, min(start, index - _NEAR))
        attempts = [reading] if reading and earliest <= reading[0] <= index else []
        for first, contents in (*attempts, (start, shard.contents(shard.start_for(row)))):
            for passed, content in enumerate(contents, first):
                self._spool.put(passed, content)
                if passed == index:
                    self._reading = index + 1, contents
                    return content
        raise DhdError(f"{self.origin} has changed since it was opened.")

    def _locate(self, index: int) -> tuple[int, Shard, int]:
        at = bisect_right(self._starts, index) - 1
        return *self._shards[at], index - self._starts[at]
