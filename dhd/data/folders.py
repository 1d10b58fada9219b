"""Folders of images, with or without a folder for each class."""

import os
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dhd.data.decoding import DICOM_ADVICE, IMAGE_SUFFIXES, is_dicom, unreadable
from dhd.data.files import ImageFiles
from dhd.data.image_set import ImageSet
from dhd.data.labels import NoLabelsError
from dhd.errors import DhdError

_JUNK = {
    *(".ds_store", "__macosx", "@eadir", "lost+found"),
    *("thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
}
_SPLITS = {"train", "training", "val", "valid", "validation", "test", "testing"}


def open_folder(folder: Path) -> ImageFiles:
    """Every image under `folder`, sorted by path. Warns about files in other formats."""
    images: list[str] = []
    others: list[str] = []
    try:
        for name in _walk(folder, "", (folder.resolve(),)):
            (images if name.lower().endswith(IMAGE_SUFFIXES) else others).append(name)
    except OSError as error:
        raise unreadable(str(error.filename or folder), error) from error
    skipped = _describe_skipped(folder, others) if others else ""
    if not images:
        raise DhdError(f"{folder} holds no images. {skipped}".strip())
    if skipped:
        warnings.warn(f"{folder}: {skipped}", stacklevel=1)
    return ImageFiles(str(folder), folder, sorted(images))


def folder_labels(images: ImageSet) -> list[str]:
    """The first-level folder that each image is in."""
    names = [images.name(index) for index in range(len(images))]
    loose = [name for name in names if "/" not in name]
    if len(loose) == len(names):
        raise NoLabelsError(f"{images.origin} has no labels: put its images in one folder for each class.")
    if loose:
        raise DhdError(
            f"{images.origin}: {len(loose)} image(s) beside the class folders have no class, "
            f"such as {loose[0]}. Move them into a class folder, or out."
        )
    labels = [name.partition("/")[0] for name in names]
    if all(label.lower() in _SPLITS for label in labels):
        folders = ", ".join(sorted(set(labels)))
        advice = "If those are a data set's parts, give one of them."
        warnings.warn(f"{images.origin}: the classes are its first-level folders, {folders}. {advice}", stacklevel=1)
    return labels


def is_left_behind(path: str) -> bool:
    """Whether a listed path is what a system leaves behind. Other hidden files were listed on purpose."""
    return any(part in _JUNK or part.startswith("._") for part in path.lower().replace("\\", "/").split("/"))


def _walk(folder: Path, prefix: str, entered: tuple[Path, ...]) -> Iterator[str]:
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith(".") or entry.name.lower() in _JUNK:
                continue
            # `entry.is_dir` raises for a link that leads to itself.
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
                yield prefix + entry.name
                continue
            real = Path(entry.path).resolve()
            # A link to a folder that we are already inside would never end.
            if not any(outer.is_relative_to(real) for outer in entered):
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", (*entered, real))


def _describe_skipped(folder: Path, names: list[str]) -> str:
    suffixes = [Path(name).suffix.lower() or "with no extension" for name in names]
    counts = ", ".join(f"{count} {suffix}" for suffix, count in Counter(suffixes).most_common(5))
    examples = dict(zip(suffixes, names, strict=True)).values()
    advice = f" {DICOM_ADVICE}" if any(is_dicom(folder / name) for name in examples) else ""
    # It may stand for a whole class, on a disk that is not mounted.
    if dead := next((name for name in names if not os.path.exists(folder / name)), None):  # noqa: PTH110 - never raises
        advice += f" {dead} is a link that leads nowhere."
    return f"Skipped {len(names)} file(s) in formats that are not read ({counts}).{advice}"
