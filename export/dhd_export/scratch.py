"""Hidden files beside an output, which a later run removes if their own run was killed.

A run locks `.dhd-<token>.lock` for as long as it uses that token. The system frees the lock when the run dies.
"""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TOKEN_DIGITS = 16
_LOCKS = f".dhd-{'[0-9a-f]' * TOKEN_DIGITS}.lock"


class InUseError(Exception):
    """Another run holds the token."""


@contextmanager
def holding(folder: Path, token: str, patience: float = 1) -> Iterator[None]:
    """Hold `token` in `folder`, which exists meanwhile. Without working file locks, the block still runs.

    It waits for `patience` seconds. The default is long enough for another run's sweep to pass.
    """
    from filelock import FileLock, Timeout

    path = folder / f".dhd-{token}.lock"
    with _existing(folder):
        _sweep(folder)
        lock = FileLock(path)
        try:
            lock.acquire(timeout=patience)
        except Timeout:
            raise InUseError from None
        except (OSError, NotImplementedError):
            pass
        try:
            yield
        finally:
            _remove(path)
            lock.release()


@contextmanager
def scratch_folder(folder: Path) -> Iterator[Path]:
    """A private folder in `folder`, so that its files can be renamed into place."""
    token = secrets.token_hex(TOKEN_DIGITS // 2)
    with holding(folder, token):
        (scratch := folder / f".dhd-{token}").mkdir(mode=0o700)
        yield scratch


def _sweep(folder: Path) -> None:
    from filelock import FileLock

    for path in folder.glob(_LOCKS):
        with suppress(OSError, NotImplementedError), FileLock(path, timeout=0):
            _remove(path)


def _remove(lock: Path) -> None:
    shutil.rmtree(lock.with_suffix(""), ignore_errors=True)
    with suppress(OSError):
        lock.unlink()


@contextmanager
def _existing(folder: Path) -> Iterator[None]:
    created = [place for place in (folder, *folder.parents) if not place.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for place in created:
            with suppress(OSError):  # It stays if it holds files.
                place.rmdir()
