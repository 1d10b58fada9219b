"""Folders of images, with or without a folder for each class."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from dhd.data.images.decoding import unreadable
from dhd.data.images.files import ImageFiles
from dhd.data.images.formats import DICOM_ADVICE, IMAGE_SUFFIXES, SHARD_SUFFIXES, VIDEO_SUFFIXES, is_dicom
from dhd.data.images.junk import is_junk
from dhd.data.images.labels import NoLabelsError
from dhd.data.images.places import Place, Url
from dhd.data.tables.names import named, words
from dhd.errors import DhdError

# Hugging Face's and Roboflow's names, and the plainest one.
LABEL_TABLES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv", "labels.csv")
# Where CVAT, Roboflow, FiftyOne and people put the images that have no class.
_NO_CLASS = ("no label", "no labels", "unlabeled", "unlabelled", "untagged", "unannotated", "unsorted")
_SPLIT = re.compile(r"(train|val|valid|validation|dev|eval|evaluation|test|holdout|unlabell?ed)(?:ing)?(?:set|data)?")


class Folder(NamedTuple):
    """The sorted `names` of a folder's images, videos or shards, the tables of their labels, and its other files."""

    path: Place
    names: list[str]
    tables: list[Place]
    others: list[str]

    @property
    def images(self) -> ImageFiles:
        """The files of those names."""
        return ImageFiles(str(self.path), self.path, self.names)

    def check(self) -> None:
        """Refuse a folder with nothing to read, and warn about files in other formats."""
        skipped = _describe_skipped(self.path, self.others) if self.others else ""
        if not self.names:
            raise DhdError(f"{self.path} holds no images. {skipped}".strip())
        if skipped:
            warnings.warn(f"{self.path}: {skipped}", stacklevel=1)


def list_folder(folder: Place, pattern: str = "*", with_videos: bool = False) -> Folder:
    """What matches the `pattern` under it: the images, or else the videos, or else the shards of one kind.

    A phone leaves clips among its photos, so videos are read beside images only `with_videos`.
    """
    try:
        found = filter(_is_shown, folder.names()) if isinstance(folder, Url) else _walk(folder, "", (folder.resolve(),))
        names = sorted(found if pattern == "*" else (name for name in found if _matches(name, pattern)))
    except OSError as error:
        raise unreadable(str(error.filename or folder), error) from error
    tables = {name for name in names if name.rpartition("/")[2].lower() in LABEL_TABLES}
    kinds = IMAGE_SUFFIXES + VIDEO_SUFFIXES * with_videos, VIDEO_SUFFIXES, *SHARD_SUFFIXES
    kind = next((one for one in kinds if any(name.lower().endswith(one) and name not in tables for name in names)), ())
    read, others = list[str](), list[str]()
    for name in filterfalse(tables.__contains__, names):
        (read if name.lower().endswith(kind) else others).append(name)
    return Folder(folder, read, [folder / name for name in sorted(tables)], others)


def folder_labels(folder: Folder) -> list[str]:
    """The first-level folder that each image is in."""
    loose = [name for name in folder.names if "/" not in name]
    if len(loose) == len(folder.names):
        raise NoLabelsError(
            f"{folder.path} has no labels: put its images in one folder for each class, or pass a table of them."
        )
    if loose:
        raise DhdError(
            f"{folder.path}: {len(loose)} image(s) beside the class folders have no class, "
            f"such as {loose[0]}. Move them into a class folder, or out."
        )
    inner = _inner_folders(folder)
    if found := named(list(inner), _NO_CLASS):
        raise DhdError(
            f"{folder.path}: the images in {list(inner)[found[0]]} seem to have no class. Move that folder out. "
            "If it is a class, rename it, or list the images with their labels in a table."
        )
    if len(inner) > 1 and len(shared := set.intersection(*inner.values())) > 1:
        warnings.warn(
            f"{folder.path}: the classes are its first-level folders, such as {min(inner)}, though each of them holds "
            f"{min(shared)} and {max(shared)}. If those are the classes, give one first-level folder.",
            stacklevel=1,
        )
    return [name.partition("/")[0] for name in folder.names]


def refuse_splits(folder: Folder) -> None:
    """Refuse a folder that holds a data set's parts."""
    if parts := split_names(folder):
        raise DhdError(
            f"{folder.path}: its folders {', '.join(parts)} are a data set's parts, not its classes. "
            f"Give one of them, such as {folder.path / max(parts, key=lambda name: parts[name] == 'train')}."
        )


def split_names(folder: Folder) -> dict[str, str]:
    """Its folders that are a data set's parts, and which. A class may still be a `train`, or a `test_tube`."""
    inner = _inner_folders(folder)
    parts = {name: match[1] for name in inner for word in words(name) if (match := _SPLIT.fullmatch(word))}
    plain = [name for name in parts if _SPLIT.fullmatch(name.lower())]
    nested = any(inner[name] for name in parts)
    several = len(set(parts.values())) > 1 and (nested or len(parts) == len(inner))
    return parts if several or len(plain) == len(inner) else {}


def refuse_mixed_splits(origin: object, names: set[str], advice: str) -> None:
    """Refuse labelled files whose `names` say that they are of several of a data set's parts."""
    found = {word for name in names for word in words(name) if _SPLIT.fullmatch(word)}
    # A word that they all have, as in train_data/, tells no parts apart.
    if len(parts := sorted(word for word in found if not all(word in words(name) for name in names))) > 1:
        raise DhdError(
            f"{origin}: holds several of a data set's parts: {', '.join(parts)}. Give one of them, {advice}."
        )


def _matches(name: str, pattern: str) -> bool:
    """As in a shell: a * stays within one level, and ** does not. A folder that matches brings all that is in it."""
    if "**" in pattern:
        return fnmatchcase(name, pattern) or fnmatchcase(name, pattern.replace("**/", ""))
    parts, wanted = name.split("/"), pattern.split("/")
    return len(parts) >= len(wanted) and all(map(fnmatchcase, parts, wanted))


def _is_shown(name: str) -> bool:
    return not any(part.startswith(".") or is_junk(part) for part in name.split("/"))


def _inner_folders(folder: Folder) -> dict[str, set[str]]:
    """Each first-level folder, and the folders in it."""
    inner: dict[str, set[str]] = {}
    for parts in (name.split("/")[:-1] for name in folder.names if "/" in name):
        inner.setdefault(parts[0], set()).update(parts[1:2])
    return inner


def _walk(folder: Path, prefix: str, entered: tuple[Path, ...]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if not _is_shown(entry.name):
                continue
            # `entry.is_dir` raises for a link that leads to itself.
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                yield prefix + entry.name
                continue
            real = Path(entry.path).resolve()
            # A link to a folder that we are already inside would never end.
            if not any(outer.is_relative_to(real) for outer in entered):
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", (*entered, real))


def _describe_skipped(folder: Place, names: list[str]) -> str:
    suffixes = [Path(name).suffix.lower() or "with no extension" for name in names]
    counts = ", ".join(f"{count} {suffix}" for suffix, count in Counter(suffixes).most_common(5))
    said = f"Skipped {len(names)} file(s) in formats that are not read ({counts})."
    examples = dict(zip(suffixes, names, strict=True)).values()
    advice = f" {DICOM_ADVICE}" if any(is_dicom(folder / name) for name in examples) else ""
    if table := next((name for name in names if name.lower().endswith((".csv", ".tsv", ".json", ".jsonl"))), None):
        advice += f" If {table} holds the labels, pass it in place of the folder."
    if any(name.lower().endswith(VIDEO_SUFFIXES) for name in examples):
        advice += " With --every, the videos beside images are read too."
    if isinstance(folder, Url):
        return f"{said}{advice}"
    # It may stand for a whole class, on a disk that is not mounted.
    if dead := next((name for name in names if not os.path.exists(folder / name)), None):  # noqa: PTH110 - never raises
        advice += f" {dead} is a link that leads nowhere."
    return f"{said}{advice}"
