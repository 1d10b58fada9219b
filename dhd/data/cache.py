"""A frozen backbone's outputs on disk, keyed by content, so that no image is computed twice."""

import os
import re
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path

import numpy as np
import platformdirs

from dhd.errors import DhdError

# DHD_CACHE may be a folder that holds other things too. Ours are features and `compare`'s runs, named by digests.
_PLACES = ("*.sqlite", "*.sqlite-journal", "comparisons/*.json")
_DIGEST = re.compile(r"[0-9a-f]{16,}")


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
        self.path = cache_folder() / f"{key}.sqlite"
        self.usable = True

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The embeddings that are known among a few hundred digests at most."""
        marks = ",".join("?" * len(digests))
        rows = self._run(f"SELECT digest, embedding FROM embeddings WHERE digest IN ({marks})", digests)
        return {digest: np.frombuffer(embedding, "<f4") for digest, embedding in rows}

    def put(self, embeddings: dict[bytes, np.ndarray]) -> dict[bytes, np.ndarray]:
        """Store a batch of embeddings by digest, and return what the cache now holds for them.

        Another run may have come first, with other last bits. Going on with those keeps a run repeatable.
        """
        marks = ",".join(["(?, ?)"] * len(embeddings))
        values = [part for digest, row in embeddings.items() for part in (digest, row.astype("<f4").tobytes())]
        self._run(f"INSERT OR IGNORE INTO embeddings VALUES {marks}", values)
        return embeddings | self.get(list(embeddings))

    def _run(self, statement: str, values: Sequence[bytes]) -> list[tuple[bytes, bytes]]:
        if not self.usable:
            return []
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS embeddings (digest BLOB UNIQUE, embedding BLOB)")
                return database.execute(statement, values).fetchall()
        except (OSError, sqlite3.Error) as error:
            self.usable = False
            advice = "`dhd cache --clear` empties it, and DHD_CACHE moves it."
            warnings.warn(f"{self.path}: going on without the feature cache ({error}). {advice}", stacklevel=2)
            return []
