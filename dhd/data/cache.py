"""A frozen backbone's outputs on disk, keyed by content, so that no image is computed twice."""

import os
import re
import sqlite3
import warnings
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from itertools import chain
from pathlib import Path
from statistics import mode
from typing import Any

import numpy as np
import platformdirs

from dhd.errors import DhdError

# DHD_CACHE may be a folder that holds other things too. Ours are features and `compare`'s runs, named by digests.
_PLACES = ("*.sqlite", "*.sqlite-journal", "comparisons/*.json")
# An entry is keyed by a file's bytes. Raise this when the same bytes come to give other pixels.
_DECODING_VERSION = 2
_DIGEST = re.compile(r"[0-9a-f]{16,}")
# Checksums have a table of their own, since releases that write none share the file.
_TABLES = ("embeddings (digest BLOB UNIQUE, embedding BLOB)", "checksums (digest BLOB UNIQUE, checksum INTEGER)")


def cache_folder() -> Path:
    """`DHD_CACHE` if it is set, and the user's cache folder otherwise."""
    return Path(os.environ.get("DHD_CACHE") or platformdirs.user_cache_dir("dhd")).expanduser()


def cache_bytes() -> int:
    """The cache's size on disk."""
    return sum(_sizes().values())


def clear_cache() -> int:
    """Delete the cache's files and no others, and return the bytes freed. A run that is using them goes on."""
    sizes = _sizes()
    for path in sizes:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise DhdError(f"{path}: cannot be deleted ({error.strerror}).") from error
    return sum(sizes.values())


def _sizes() -> dict[Path, int]:
    sizes = {}
    for path in chain.from_iterable(map(cache_folder().glob, _PLACES)):
        # Another run's journal comes and goes.
        with suppress(FileNotFoundError):
            if _DIGEST.fullmatch(path.stem):
                sizes[path] = path.stat().st_size
    return sizes


class EmbeddingCache:
    """One SQLite file for each pair of weights and preprocessing, which `key` stands for.

    SQLite's locks let runs share it. The cache only saves time, so a run goes on without one that cannot be
    read or written.
    """

    def __init__(self, key: str) -> None:
        self.path = cache_folder() / f"{key}{_DECODING_VERSION:02x}.sqlite"
        self.usable = True

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The embeddings that are known among a few hundred digests at most. A damaged one is forgotten."""
        marks = ",".join("?" * len(digests))
        joined = "embeddings LEFT JOIN checksums USING (digest)"
        rows = self._run(
            (f"SELECT digest, CAST(embedding AS BLOB), checksum FROM {joined} WHERE digest IN ({marks})", digests)
        )
        known = {digest: np.frombuffer(row, "<f4") for digest, row, checksum in rows if self._is_whole(row, checksum)}
        if damaged := [row[:1] for row in rows if row[0] not in known]:
            self._run(*(("DELETE FROM embeddings WHERE digest = ?", digest) for digest in damaged))
        return known

    def put(self, embeddings: dict[bytes, np.ndarray]) -> dict[bytes, np.ndarray]:
        """Store a batch of embeddings by digest, and return what the cache now holds for them.

        Another run may have come first, with other last bits. Going on with those keeps a run repeatable.
        """
        rows = [(digest, row.astype("<f4").tobytes()) for digest, row in embeddings.items()]
        seal = "INSERT OR REPLACE INTO checksums SELECT digest, ? FROM embeddings WHERE digest = ? AND embedding = ?"
        self._run(
            *(("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", row) for row in rows),
            *((seal, (zlib.crc32(row[1]), *row)) for row in rows),
        )
        return embeddings | self.get(list(embeddings))

    def _is_whole(self, row: bytes | None, checksum: int | None) -> bool:
        if not row or len(row) % 4:
            return False
        values = np.frombuffer(row, "<f4")
        plausible = len(row) == self._usual_length and values.any() if checksum is None else checksum == zlib.crc32(row)
        return bool(plausible and np.isfinite(values).all())

    @cached_property
    def _usual_length(self) -> int:
        return mode(self._run(("SELECT length(embedding) FROM embeddings LIMIT 100", ())) or [(0,)])[0]

    def _run(self, *statements: tuple[str, Sequence[Any]]) -> list[Any]:
        """The rows that some statements, each with its values, give in one transaction."""
        if not self.usable:
            return []
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                for table in _TABLES:
                    database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
                return [row for statement in statements for row in database.execute(*statement).fetchall()]
        except (OSError, sqlite3.Error) as error:
            self.usable = False
            advice = "`dhd cache --clear` empties it, and DHD_CACHE moves it."
            warnings.warn(f"{self.path}: going on without the feature cache ({error}). {advice}", stacklevel=2)
            return []
