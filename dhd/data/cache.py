"""A frozen backbone's outputs on disk, keyed by content, so that no image is computed twice."""

import hashlib
import os
import re
import sqlite3
import time
import warnings
import zlib
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from dhd.errors import DhdError

# DHD_CACHE may be a folder that holds other things too. Ours are features and `compare`'s runs, named by digests.
_PLACES = ("*.sqlite", "*.sqlite-journal", "comparisons/*.json")
_DIGEST = re.compile(r"[0-9a-f]{16,}")
# An entry is keyed by a file's bytes. Raise this when the same bytes come to give other pixels, or the table changes.
_VERSION = 3
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
CREATE TABLE IF NOT EXISTS features (key BLOB UNIQUE, used INTEGER, checksum INTEGER, row BLOB);
"""
_DROP_OLDEST_TENTH = """
DELETE FROM features WHERE rowid IN
    (SELECT rowid FROM features ORDER BY used LIMIT (SELECT count(*) / 10 + 1 FROM features))
"""
_DEFAULT_LIMIT = "5GB"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

Statement = tuple[str, Sequence[Any]]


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


class EmbeddingCache:
    """The features of one way of computing them, which `key` stands for. All ways share one SQLite file.

    SQLite's locks let runs share it. The cache only saves time, so a run goes on without one that cannot be
    read or written.
    """

    def __init__(self, key: str) -> None:
        self.path, self._prefix = cache_folder() / f"{_VERSION:016x}.sqlite", hashlib.sha256(key.encode()).digest()[:16]
        self._usable, self._limit = True, cache_limit()

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The embeddings that are known among a few hundred digests at most. A damaged one is forgotten."""
        known = self._whole(digests) if digests and os.path.lexists(self.path) else {}
        if known:
            # A cache that cannot be written still serves what it has.
            with suppress(OSError, sqlite3.Error):
                self._transact(self._among(f"UPDATE features SET used = {time.time_ns()}", known))
        return known

    def put(self, embeddings: dict[bytes, np.ndarray]) -> dict[bytes, np.ndarray]:
        """Store a batch of embeddings by digest, and return what the cache now holds for them.

        Another run may have come first, with other last bits. Going on with those keeps a run repeatable.
        """
        rows = {self._prefix + digest: row.astype("<f4").tobytes() for digest, row in embeddings.items()}
        insert, now = "INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?)", time.time_ns()
        self._run(*((insert, (key, now, zlib.crc32(key + row), row)) for key, row in rows.items()))
        held = embeddings | self._whole(embeddings)
        self._keep_within_limit()
        return held

    def _whole(self, digests: Collection[bytes]) -> dict[bytes, np.ndarray]:
        rows = self._run(self._among("SELECT key, checksum, CAST(ifnull(row, '') AS BLOB) FROM features", digests))
        found = {key.removeprefix(self._prefix): (row, crc == zlib.crc32(key + row)) for key, crc, row in rows}
        if damaged := [digest for digest, (_, whole) in found.items() if not whole]:
            self._run(self._among("DELETE FROM features", damaged))
        return {digest: np.frombuffer(row, "<f4") for digest, (row, whole) in found.items() if whole}

    def _keep_within_limit(self) -> None:
        """Another version's files go first, and then the features that were used longest ago. `compare`'s runs stay."""
        if self._usable and cache_bytes() > self._limit:
            for path in _sizes():
                if path.suffix == ".sqlite" and path != self.path:
                    with suppress(OSError):
                        path.unlink()
        while self._usable and cache_bytes() > self._limit:
            if not self._run((_DROP_OLDEST_TENTH, ()), ("SELECT 1 FROM features LIMIT 1", ())):
                break

    def _among(self, statement: str, digests: Collection[bytes]) -> Statement:
        return f"{statement} WHERE key IN ({','.join('?' * len(digests))})", [self._prefix + one for one in digests]

    def _transact(self, *statements: Statement) -> list[Any]:
        """The rows that some statements, each with its values, give in one transaction."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchall():
                database.executescript(_SCHEMA)
            return [row for statement in statements for row in database.execute(*statement).fetchall()]

    def _run(self, *statements: Statement) -> list[Any]:
        try:
            return self._transact(*statements) if self._usable else []
        except (OSError, sqlite3.Error) as error:
            self._usable = False
            advice = "`dhd cache --clear` empties it, and DHD_CACHE moves it."
            warnings.warn(f"{self.path}: going on without the feature cache ({error}). {advice}", stacklevel=2)
            return []
