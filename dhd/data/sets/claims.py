"""All of a verb's paths against each other, and against other runs, before any work."""

import hashlib
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from dhd.data.images.formats import IMAGE_SUFFIXES
from dhd.data.images.labels import LabelledImages
from dhd.data.sets.files import Files
from dhd.data.sets.folders import LABEL_TABLES
from dhd.data.sets.stored import files_read
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable
from dhd_export.scratch import TOKEN_DIGITS, InUseError, holding


def check_paths(
    *,
    model: object = None,
    data: Iterable[object] = (),
    new_model: StrPath | None = None,
    files: Iterable[StrPath | None] = (),
    folders: Iterable[StrPath | None] = (),
) -> None:
    """Refuse an output that cannot be written, or that would destroy an input or another output.

    A verb reads `model` and `data`, in any form that it takes them, and writes the rest. Only `new_model` may take
    the place of `model`.
    """
    written, places = ([Path(one) for one in paths if one is not None] for paths in ([new_model, *files], folders))
    for path in written:
        check_writable(path)
    for path in places:
        check_writable(path, folder=True)
    _check_apart(written, places)
    inputs = set(_on_disk(list(data))) if written else set()
    _check_spared(written[new_model is not None :], _on_disk(model))
    _check_spared(written, inputs)
    for path in written:
        _check_not_data(path, inputs)


@contextmanager
def claimed(
    *, new_model: Path | None = None, files: Sequence[Path | None] = (), shared: Path | None = None, **others: Any
) -> Iterator[None]:
    """`check_paths`, and keep other runs from the outputs. Runs take turns to add to a `shared` one."""
    check_paths(new_model=new_model, files=[*files, shared], **others)
    with ExitStack() as locks:
        # Of the processes that share a run, the first writes every file.
        for path in filter(None, [new_model, *files]) if os.environ.get("RANK", "0") == "0" else ():
            locks.enter_context(locked(path))
        yield


@contextmanager
def locked(output: Path, patience: float = 1) -> Iterator[None]:
    """Be the one run that writes `output`, after waiting for up to `patience` seconds."""
    path = output.resolve()
    token = hashlib.sha256(os.fsencode(path.name)).hexdigest()[:TOKEN_DIGITS]
    with ExitStack() as lock:
        try:
            lock.enter_context(holding(path.parent, token, patience))
        except InUseError:
            raise DhdError(f"{output}: another run is writing it. Wait for that run, or choose another name.") from None
        except OSError as error:
            raise DhdError(f"{output}: cannot be written ({error.strerror}).") from error
        yield


def _check_apart(files: list[Path], folders: list[Path]) -> None:
    outputs = [*files, *folders]
    for index, path in enumerate(files):
        for other in outputs[:index] + outputs[index + 1 :]:
            if other.resolve().is_relative_to(path.resolve()) or (
                path.exists() and _identity(path) == _identity(other)
            ):
                raise DhdError(f"{path}: is named for two outputs, counting any checkpoint beside a model.")


def _check_spared(outputs: list[Path], inputs: Iterable[Files]) -> None:
    """Only a file that exists can be destroyed, so the inputs are mostly not even listed."""
    existing = {_identity(path): path for path in outputs if path.exists()}
    for identity in map(_identity, chain.from_iterable(map(_files_of, inputs))) if existing else ():
        if identity in existing:
            raise DhdError(f"{existing[identity]}: is an input too, and would be overwritten.")


def _check_not_data(output: Path, inputs: Iterable[Files]) -> None:
    # The images that come on standard input are not known yet.
    if output.exists() and output.resolve().suffix.lower() in IMAGE_SUFFIXES:
        raise DhdError(f"{output}: is an image, and would be overwritten.")
    inside = (output.resolve().is_relative_to(os.path.realpath(given.path)) for given in inputs)
    if output.name.lower() in LABEL_TABLES and any(inside):
        raise DhdError(f"{output}: would be read as the labels of the folder that it is in. Give it another name.")


def _on_disk(given: object) -> Iterator[Files]:
    """The paths in an argument. A model or a set of images that is open already knows its `origin`."""
    if isinstance(given, Files):
        yield given
    elif isinstance(given, list | tuple):
        yield from chain.from_iterable(map(_on_disk, given))
    elif isinstance(given, LabelledImages):
        yield from _on_disk(given.images)
    elif isinstance(path := getattr(given, "origin", given), str | os.PathLike) and path:
        yield Files(path)


def _files_of(data: Files) -> list[Path]:
    """Whatever is wrong with the data is said when it is opened."""
    with suppress(DhdError), warnings.catch_warnings(action="ignore"):
        return files_read(data)
    return [Path(data.path)]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for all names of one file."""
    with suppress(OSError, ValueError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None
