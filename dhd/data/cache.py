"""A frozen backbone's outputs on disk, keyed by content, so that no image is computed twice."""

import os
import sqlite3
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
import platformdirs


def cache_folder() -> Path:
    """`DHD_CACHE` if it is set, and the user's cache folder otherwise."""
    return Path(os.environ.get("DHD_CACHE") or platformdirs.user_cache_dir("dhd"))


class EmbeddingCache:
    """One SQLite file for each pair of weights and preprocessing, which `key` stands for.

    The cache only saves time, so a run goes on without one that cannot be read or written.
    """

    def __init__(self, key: str) -> None:
        self.path = cache_folder() / f"{key}.sqlite"
        self.usable = True

    def get(self, digests: Sequence[bytes]) -> dict[bytes, np.ndarray]:
        """The embeddings that are known among a few hundred digests at most."""
        marks = ",".join("?" * len(digests))
        rows = self._run(f"SELECT digest, embedding FROM embeddings WHERE digest IN ({marks})", digests)
        return {digest: np.frombuffer(embedding, "<f4") for digest, embedding in rows}

    def put(self, embeddings: dict[bytes, np.ndarray]) -> None:
        """Store a batch of embeddings by digest."""
        marks = ",".join(["(?, ?)"] * len(embeddings))
        values = [part for digest, row in embeddings.items() for part in (digest, row.astype("<f4").tobytes())]
        self._run(f"INSERT OR IGNORE INTO embeddings VALUES {marks}", values)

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
            warnings.warn(f"{self.path}: going on without the feature cache ({error}).", stacklevel=2)
            return []
