"""Writing output files so that a failure never damages what was there."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dhd.errors import DhdError
from dhd_export.scratch import scratch_folder

StrPath = str | os.PathLike[str]


def check_local(path: StrPath, kind: str) -> None:
    """Refuse a URL without showing it, as it may hold a password. `Path` leaves one slash of its two."""
    if scheme := re.match(r"([A-Za-z][\w+.-]+):[/\\]", str(path)):
        raise DhdError(f"{kind} is a file on this machine, and not at a URL such as {scheme[1]}://. Copy it.")


def check_writable(path: StrPath, *, folder: bool = False) -> None:
    """Refuse an output path before any work is spent on it. Creates nothing."""
    path = Path(path)
    if path == Path("-"):
        raise DhdError("-: this output is a file, and cannot go to standard output.")
    check_local(path, "An output")
    try:
        with suppress(FileNotFoundError):
            path.stat()  # `exists` hides that a link leads to itself.
        if path.exists() and path.is_dir() != folder:
            wanted, found = ("folder", "file") if folder else ("file", "folder")
            raise DhdError(f"{path}: is a {found}, and the output is a {wanted}.")
        if path.exists() and not (folder or path.is_file()):
            raise DhdError(f"{path}: is a pipe or a device, which a file would replace.")
        # A rename asks only the folder.
        if path.is_file() and not path.stat().st_mode & stat.S_IWUSR:
            raise DhdError(f"{path}: is read-only.")
        start = path.absolute() if folder else path.absolute().parent
        nearest = next(place for place in (start, *start.parents) if place.exists())
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise DhdError(f"{path}: cannot be written ({error.strerror}).") from error


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a temporary name that becomes `path` once the block has succeeded."""
    check_writable(path)
    destination = Path(path).resolve()
    try:
        with scratch_folder(destination.parent) as scratch:
            draft = scratch / destination.name
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if destination.exists():
                shutil.copymode(destination, draft)
            draft.replace(destination)
    except OSError as error:
        raise DhdError(f"{path}: cannot be written ({error.strerror}).") from error
