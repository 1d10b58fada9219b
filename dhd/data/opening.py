"""Recognise what form the data has, and open it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, Union

from PIL import Image

from dhd.data.arrays import ImageArray, read_npz
from dhd.data.datasets import ImageItems, class_names, dataset_labels, item_labels
from dhd.data.decoding import DICOM_ADVICE, IMAGE_SUFFIXES, is_dicom, unreadable
from dhd.data.files import ImageFiles
from dhd.data.folders import folder_labels, open_folder
from dhd.data.image_set import ImageSet
from dhd.data.labels import LabelledImages, label_names
from dhd.data.list_files import LIST_SUFFIXES, list_labels, read_list
from dhd.data.listings import listed_images, listed_labels
from dhd.data.pixels import is_array, is_torch
from dhd.data.tables import TABLE_SUFFIXES, read_table
from dhd.errors import DhdError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.utils.data import Dataset


@dataclass(frozen=True)
class Files:
    """A path to data, with how to read it."""

    path: str | os.PathLike[str]
    root: str | os.PathLike[str] | None = None
    skip_bad: bool = False


Data: TypeAlias = Union[
    str, os.PathLike[str], Files, ImageSet, LabelledImages, Image.Image, Iterable[Any], "Tensor", "Dataset[Any]"
]
"""A path, an array or tensor, a pair `(images, labels)`, a list of images, or a torch Dataset."""

# The labels come as a function, so that they are never read unless somebody needs them.
_Opened: TypeAlias = tuple[ImageSet, Callable[[], Iterable[Any]]]


def open_images(data: Data, window: tuple[int, int] | None = None) -> ImageSet:
    """The images of `data`. Labels are neither read nor checked."""
    return _open(data)[0]


def open_labelled(data: Data, window: tuple[int, int] | None = None) -> LabelledImages:
    """The images of `data` and their class names. Raises `DhdError` if any image has no label."""
    if isinstance(data, LabelledImages):
        return data
    images, read_labels = _open(data)
    return LabelledImages(images, label_names(read_labels(), images.origin))


def _open(data: Any) -> _Opened:
    if isinstance(data, LabelledImages):
        return data.images, lambda: data.labels
    if isinstance(data, ImageSet):
        return _unlabelled(data)
    if isinstance(data, Files):
        return _open_path(data.path)
    if isinstance(data, str | os.PathLike):
        return _open_path(data)
    if isinstance(data, Image.Image):
        return _unlabelled(ImageItems("the image", [data]))
    if is_array(data):
        return _unlabelled(ImageArray("the tensor" if is_torch(data, "Tensor") else "the array", data))
    if _is_pair(data):
        return open_images(data[0]), lambda: data[1]
    return _open_items(data)


def _open_path(given: str | os.PathLike[str]) -> _Opened:
    if not os.fspath(given):
        raise DhdError("The data's path is empty.")
    path = Path(given).expanduser()
    try:
        path.stat()
    except FileNotFoundError as error:
        raise DhdError(f"{path} does not exist.") from error
    except OSError as error:
        raise unreadable(str(path), error) from error
    suffix = path.suffix.lower()
    if path.is_dir():
        images = open_folder(path)
        return images, lambda: folder_labels(images)
    if suffix == ".npz":
        return ImageArray(str(path), read_npz(path, "images")), lambda: read_npz(path, "labels")
    if suffix in TABLE_SUFFIXES:
        entries = read_table(path)
        return listed_images(path, entries), lambda: listed_labels(path, entries)
    if suffix in LIST_SUFFIXES:
        entries = read_list(path)
        return listed_images(path, entries), lambda: list_labels(path, entries)
    if suffix in IMAGE_SUFFIXES:
        return _unlabelled(ImageFiles(str(path), path.parent, [path.name]))
    if is_dicom(path):
        raise DhdError(f"{path}: {DICOM_ADVICE}")
    raise DhdError(f"{path} is not a folder, an image, or an .npz, .csv, .tsv or .txt file.")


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
        raise DhdError(f"{images.origin} has no labels. Pass class folders, a labelled file or (images, labels).")

    return images, refuse
