"""Recognise what form the data has, and open it."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Union

from PIL import Image

from dhd.data.images.arrays import ImageArray
from dhd.data.images.conversion import PLAIN, Conversion
from dhd.data.images.decoding import unreadable
from dhd.data.images.files import ImageFiles
from dhd.data.images.formats import DICOM_ADVICE, IMAGE_SUFFIXES, is_dicom
from dhd.data.images.image_set import ImageSet
from dhd.data.images.labels import LabelledImages, NoLabelsError, label_names
from dhd.data.images.pixels import is_array, is_torch
from dhd.data.images.skipping import readable_indices
from dhd.data.sets.datasets import ImageItems, class_names, dataset_labels, item_labels
from dhd.data.sets.files import Files
from dhd.data.sets.folder_tables import tabled_column, tabled_labels
from dhd.data.sets.folders import Folder, folder_labels, open_folder, refuse_splits
from dhd.data.sets.npz import npz_column, npz_images, npz_labels
from dhd.data.tables.columns import Columns
from dhd.data.tables.listing_files import LISTING_SUFFIXES, read_listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.utils.data import Dataset

_CONVERSIONS = {
    (".xlsx", ".xls", ".ods", ".numbers", ".parquet"): "Save the sheet as CSV.",
    (".zip", ".tar", ".gz", ".tgz", ".7z"): "Unpack it first.",
    (".npy",): "Save it with numpy.savez(path, images=..., labels=...).",
}


Data: TypeAlias = Union[
    str, os.PathLike[str], Files, ImageSet, LabelledImages, Image.Image, Iterable[Any], "Tensor", "Dataset[Any]"
]
"""A path, an array or tensor, a pair `(images, labels)`, a list of images, or a torch Dataset."""

# The labels come as a function, so that they are never read unless somebody needs them.
_Opened: TypeAlias = tuple[ImageSet, Callable[[], Iterable[Any]]]


def open_images(data: Data, conversion: Conversion = PLAIN) -> ImageSet:
    """The images of `data`, through a model's `conversion`. Labels are neither read nor checked."""
    images = _open(data, conversion)[0].converted(conversion)
    return images.subset(readable_indices(images)) if _skips_bad(data) else images


def open_labelled(data: Data, conversion: Conversion = PLAIN, *, partly: bool = False) -> LabelledImages:
    """The images of `data` and their class names. Raises `DhdError` if any image has no label.

    With `partly`, the rows of a list or a table that have no label are left out instead.
    """
    if isinstance(data, LabelledImages) and conversion in (PLAIN, data.images.conversion):
        return data
    images, read_labels = _open(data, conversion, partly)
    labelled = LabelledImages(images.converted(conversion), label_names(read_labels(), images.origin))
    return labelled.subset(readable_indices(labelled.images)) if _skips_bad(data) else labelled


def open_column(data: Data, column: str) -> dict[str, str]:
    """The text in a `column` of a table or a shard for each image, by the image's name. Labels are not read."""
    files = Files(data) if isinstance(data, str | os.PathLike) else data
    if isinstance(files, Files):
        path, _ = _paths_of(files)
        if path.is_dir():
            folder = open_folder(path)
            return dict(zip(folder.names, tabled_column(folder, files.columns, column), strict=True))
        if path.suffix.lower() == ".npz":
            return {str(index): cell for index, cell in enumerate(npz_column(path, column))}
        if path.suffix.lower() in LISTING_SUFFIXES:
            listing = read_listing(path, files.columns)
            return dict(zip((entry.path for entry in listing.entries), listing.cells(column), strict=True))
    raise DhdError(f"{open_images(data).origin}: no column is named {column}. It is no table.")


def files_read(data: Files) -> list[Path]:
    """Every file that opening `data` and its images reads."""
    path, root = _paths_of(data)
    if path.is_dir():
        folder = open_folder(path)
        return [*folder.tables, *(path / name for name in folder.names)]
    if path.suffix.lower() not in LISTING_SUFFIXES:
        return [path]
    listing = read_listing(path, Columns(data.image_column, data.label_column))
    images = locate(path, [entry.path for entry in listing.entries], root)
    return [path, *map(images.path, range(len(images)))]


def _skips_bad(data: Data) -> bool:
    return isinstance(data, Files) and data.skip_bad


def _open(data: Any, conversion: Conversion, partly: bool = False) -> _Opened:
    """Arrays are converted as they are opened, so they need the `conversion` already."""
    if isinstance(data, LabelledImages):
        return data.images, lambda: data.labels
    if isinstance(data, ImageSet):
        return _unlabelled(data)
    if isinstance(data, Files):
        return _open_path(data, conversion, partly)
    if isinstance(data, str | os.PathLike):
        return _open_path(Files(data), conversion, partly)
    if isinstance(data, Image.Image):
        return _unlabelled(ImageItems("the image", [data]))
    if is_array(data):
        return _unlabelled(ImageArray("the tensor" if is_torch(data, "Tensor") else "the array", data, conversion))
    if _is_pair(data):
        return open_images(data[0], conversion), lambda: data[1]
    return _open_items(data)


def _paths_of(files: Files) -> tuple[Path, Path | None]:
    """The data's path, which exists, and its root."""
    if not isinstance(files.path, str | os.PathLike):
        raise DhdError(f"Files takes a path, not {type(files.path).__name__}.")
    if not os.fspath(files.path):
        raise DhdError("The data's path is empty.")
    path = Path(files.path).expanduser()
    root = None if files.root is None else Path(files.root).expanduser()
    try:
        path.stat()
    except FileNotFoundError as error:
        raise DhdError(f"{path} does not exist.") from error
    except OSError as error:
        raise unreadable(str(path), error) from error
    return path, root


def _open_path(files: Files, conversion: Conversion, partly: bool) -> _Opened:
    path, root = _paths_of(files)
    suffix, columns = path.suffix.lower(), Columns(files.image_column, files.label_column)
    if path.is_dir():
        return _open_folder(open_folder(path), columns, files.skip_bad, partly)
    if suffix == ".npz":
        return ImageArray(str(path), npz_images(path, columns), conversion), lambda: npz_labels(path, columns)
    if suffix in LISTING_SUFFIXES:
        return _open_listing(path, root, columns, files.skip_bad, partly)
    if suffix in IMAGE_SUFFIXES:
        return _unlabelled(ImageFiles(str(path), path.parent, [path.name]))
    if is_dicom(path):
        raise DhdError(f"{path}: {DICOM_ADVICE}")
    advice = next((advice for suffixes, advice in _CONVERSIONS.items() if suffix in suffixes), "")
    raise DhdError(
        f"{path} is not a folder, an image, or an .npz, .csv, .tsv, .txt, .json or .jsonl file. {advice}".strip()
    )


def _open_folder(folder: Folder, columns: Columns, skip_bad: bool, partly: bool) -> _Opened:
    def labels() -> list[str]:
        refuse_splits(folder)
        return tabled_labels(folder, columns, skip_bad, partly) if folder.tables else folder_labels(folder)

    return _labelled_part(folder.images, labels()) if partly else (folder.images, labels)


def _open_listing(path: Path, root: Path | None, columns: Columns, skip_bad: bool, partly: bool) -> _Opened:
    listing = read_listing(path, columns)
    images = locate(path, [entry.path for entry in listing.entries], root)
    if not partly:
        listing.check_present(images, range(len(images)), root, skip_bad)
        return images, listing.labels
    labels = listing.labels(partly=True)
    listing.check_present(images, [row for row, label in enumerate(labels) if label], root, skip_bad)
    return _labelled_part(images, labels)


def _labelled_part(images: ImageSet, labels: list[str]) -> _Opened:
    return images.subset(row for row, label in enumerate(labels) if label), lambda: filter(None, labels)


def _open_items(data: Any) -> _Opened:
    origin = f"the {type(data).__name__}"
    if is_torch(data, "DataLoader"):
        raise DhdError("A DataLoader gives batches, not images. Pass its `.dataset` instead.")
    indexable = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if isinstance(data, dict | bytes | set) or not (indexable or isinstance(data, Iterable)):
        raise DhdError(
            f"Data cannot be of type {type(data).__name__}. Pass a path, an array, a pair (images, labels), "
            "a list of images or a torch Dataset with a length."
        )
    if indexable and not is_torch(data, "IterableDataset"):
        return ImageItems(origin, data), lambda: dataset_labels(data, origin)
    items = list(data)
    return ImageItems(origin, items), lambda: item_labels(items, origin, class_names(data))


def _is_pair(data: Any) -> bool:
    """Tell `(images, labels)` from two images, and from a list of two `(image, label)` items."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    images, labels = data
    if hasattr(labels, "ndim"):
        is_column = labels.ndim == 1 or (labels.ndim == 2 and labels.shape[1] == 1)
        return bool(is_column or (labels.ndim == 2 and getattr(images, "ndim", 0) == 4))
    return isinstance(labels, list | tuple | range) and (isinstance(data, tuple) or is_array(images))


def _unlabelled(images: ImageSet) -> _Opened:
    def refuse() -> NoReturn:
        raise NoLabelsError(f"{images.origin} has no labels. Pass class folders, a labelled file or (images, labels).")

    return images, refuse
