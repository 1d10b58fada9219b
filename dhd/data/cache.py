"""A frozen backbone's outputs on disk, keyed by content, so that no image is computed twice."""

import math
import os
import re
import sqlite3
import time
import warnings
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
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
# Checksums and times of use have tables of their own, since releases that write none share the file.
_TABLES = (
    "embeddings (digest BLOB UNIQUE, embedding BLOB)",
    "checksums (digest BLOB UNIQUE, checksum INTEGER)",
    "uses (digest BLOB UNIQUE, used INTEGER)",
)
_WITH_USES = "embeddings LEFT JOIN uses USING (digest)"
_DEFAULT_LIMIT = "5GB"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
# Shrinking rewrites files, so it makes room for a while.
_FULL_AFTER_SHRINKING = 0.8


def cache_folder() -> Path:
    """`DHD_CACHE` if it is set, and the user's cache folder otherwise."""
    return Path(os.environ.get("DHD_CACHE") or platformdirs.user_cache_dir("dhd")).expanduser()


def cache_bytes() -> int:
    """The cache's size on disk."""
    return sum(_sizes().values())


def cache_limit() -> int:
    """The most bytes that it keeps, which `DHD_CACHE_LIMIT` sets."""
    text = os.environ.get("DHD_CACHE_LIMIT") or _DEFAULT_LIMIT
    if not (size := re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *([kmgt]?)b?", text.strip().lower())):
        raise DhdError(f"DHD_CACHE_LIMIT is a size such as 500MB or 20GB, not {text!r}.")
    return int(float(size[1]) * _UNITS[size[2]])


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


def _keep_within(limit: int) -> None:
    """Drop the features that were used longest ago, from whichever files hold them. `compare`'s runs stay."""
    sizes = _sizes()
    if sum(sizes.values()) <= limit:
        return
    excess = sum(sizes.values()) - _FULL_AFTER_SHRINKING * limit
    uses, entries, dropped = [], Counter[Path](), Counter[Path]()
    for path in (path for path in sizes if path.suffix == ".sqlite"):
        # Another run may be shrinking it too, and a damaged one gets its warning when it is used.
        with suppress(OSError, sqlite3.Error):
            for used, count in _transact(path, (f"SELECT ifnull(used, 0), count(*) FROM {_WITH_USES} GROUP BY 1", ())):
                uses.append((used, path, count))
                entries[path] += count
    for _, path, count in sorted(uses):
        if excess <= 0:
            break
        each = sizes[path] / entries[path]
        dropped[path] += min(count, math.ceil(excess / each))
        excess -= count * each
    for path, count in dropped.items():
        with suppress(OSError, sqlite3.Error):
            if count == entries[path]:
                path.unlink()
            else:
                _drop_oldest(path, count)


def _drop_oldest(path: Path, count: int) -> None:
    oldest = f"SELECT digest FROM {_WITH_USES} ORDER BY used, embeddings.rowid LIMIT ?"
    orphans = "WHERE digest NOT IN (SELECT digest FROM embeddings)"
    _transact(
        path,
        (f"DELETE FROM embeddings WHERE digest IN ({oldest})", [count]),
        *((f"DELETE FROM {table} {orphans}", ()) for table in ("checksums", "uses")),
    )
    _transact(path, ("VACUUM", ()))


def _used_now(digests: Iterable[bytes]) -> list[tuple[str, Sequence[Any]]]:
    now = time.time_ns()
    return [("INSERT OR REPLACE INTO uses VALUES (?, ?)", (digest, now)) for digest in digests]


def _transact(path: Path, *statements: tuple[str, Sequence[Any]]) -> list[Any]:
    """The rows that some statements, each with its values, give in one transaction."""
    with closing(sqlite3.connect(path, timeout=60)) as database, database:
        for table in _TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        return [row for statement in statements for row in database.execute(*statement).fetchall()]


class EmbeddingCache:
    """One SQLite file for each way of computing features, which `key` stands for.

    SQLite's locks let runs share it. The cache only saves time, so a run goes on without one that cannot be
    read or written.
    """

    def __init__(self, key: str) -> None:
        self.path = cache_folder() / f"{key}{_DECODING_VERSION:02x}.sqlite"
        self.usable, self._limit = True, cache_limit()

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The embeddings that are known among a few hundred digests at most. A damaged one is forgotten."""
        if not digests or not os.path.lexists(self.path):
            return {}
        known = self._whole(digests)
        # A cache that cannot be written still serves what it has.
        with suppress(OSError, sqlite3.Error):
            _transact(self.path, *_used_now(known))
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
            *_used_now(embeddings),
        )
        held = embeddings | self._whole(list(embeddings))
        if self.usable:
            _keep_within(self._limit)
        return held

    def _whole(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        marks = ",".join("?" * len(digests))
        joined = "embeddings LEFT JOIN checksums USING (digest)"
        rows = self._run(
            (f"SELECT digest, CAST(embedding AS BLOB), checksum FROM {joined} WHERE digest IN ({marks})", digests)
        )
        known = {digest: np.frombuffer(row, "<f4") for digest, row, checksum in rows if self._is_whole(row, checksum)}
        if damaged := [row[:1] for row in rows if row[0] not in known]:
            self._run(*(("DELETE FROM embeddings WHERE digest = ?", digest) for digest in damaged))
        return known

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
        if not self.usable:
            return []
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            return _transact(self.path, *statements)
        except (OSError, sqlite3.Error) as error:
            self.usable = False
            advice = "`dhd cache --clear` empties it, and DHD_CACHE moves it."
            warnings.warn(f"{self.path}: going on without the feature cache ({error}). {advice}", stacklevel=2)
            return []
