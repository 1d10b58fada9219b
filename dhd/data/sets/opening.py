"""Recognise what form the data has, and open it."""

import os
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from PIL import Image

from dhd.data.images.arrays import ImageArray
from dhd.data.images.conversion import PLAIN, Conversion
from dhd.data.images.image_set import ImageSet
from dhd.data.images.labels import LabelledImages, NoLabelsError, label_names
from dhd.data.images.pixels import is_array, is_torch
from dhd.data.images.skipping import readable_indices
from dhd.data.sets.datasets import ImageItems, class_names, dataset_labels, item_labels
from dhd.data.sets.files import Files
from dhd.data.sets.opened import Opened
from dhd.data.sets.stored import open_stored
from dhd.errors import DhdError

if TYPE_CHECKING:
    from torch import Tensor
    from torch.utils.data import Dataset

Data: TypeAlias = Union[
    str, os.PathLike[str], Files, ImageSet, LabelledImages, Image.Image, Iterable[Any], "Tensor", "Dataset[Any]"
]
"""A path, an array or tensor, a pair `(images, labels)`, a list of images, or a torch Dataset."""


def open_images(data: Data, conversion: Conversion = PLAIN) -> ImageSet:
    """The images of `data`, through a model's `conversion`. Labels are neither read nor checked."""
    images = open_unchecked(data, conversion)
    return images.subset(readable_indices(images)) if _skips_bad(data) else images


def open_unchecked(data: Data, conversion: Conversion = PLAIN) -> ImageSet:
    """The same with any broken images, whatever `skip_bad` says, for a caller that finds them as it reads."""
    return _open(data, conversion).images.converted(conversion)


def open_labelled(data: Data, conversion: Conversion = PLAIN, *, partly: bool = False) -> LabelledImages:
    """The images of `data` and their class names. Raises `DhdError` if any image has no label.

    With `partly`, the rows of a list or a table that have no label are left out instead.
    """
    if isinstance(data, LabelledImages) and conversion in (PLAIN, data.images.conversion):
        return data
    opened = _open(data, conversion, partly)
    images = opened.images.converted(conversion)
    if opened.labels is None:
        raise NoLabelsError(f"{images.origin} has no labels. Pass class folders, a labelled file or (images, labels).")
    labels = opened.labels(partly)
    if partly and isinstance(data, str | os.PathLike | Files) and isinstance(labels, list):
        images, labels = images.subset(row for row, label in enumerate(labels) if label), filter(None, labels)
    labelled = LabelledImages(images, label_names(labels, images.origin))
    return labelled.subset(readable_indices(labelled.images)) if _skips_bad(data) else labelled


def open_column(data: Data, column: str) -> dict[str, str]:
    """The text in a `column` of a table or a shard for each image, by the image's name. Labels are not read."""
    with warnings.catch_warnings(action="ignore"):  # They come when the images are opened.
        opened = _open(data, PLAIN)
    if opened.column is None:
        raise DhdError(f"{opened.images.origin}: no column is named {column}. It is no table.")
    return {opened.images.name(index): cell for index, cell in enumerate(opened.column(column))}


def _skips_bad(data: Data) -> bool:
    return isinstance(data, Files) and data.skip_bad


def _open(data: Any, conversion: Conversion, partly: bool = False) -> Opened:
    """Arrays are converted as they are opened, so they need the `conversion` already."""
    if isinstance(data, LabelledImages):
        return Opened(data.images, lambda _: data.labels)
    if isinstance(data, ImageSet):
        return Opened(data)
    if isinstance(data, Files | str | os.PathLike):
        return open_stored(data if isinstance(data, Files) else Files(data), conversion, partly)
    if isinstance(data, Image.Image):
        return Opened(ImageItems("the image", [data]))
    if is_array(data):
        return Opened(ImageArray("the tensor" if is_torch(data, "Tensor") else "the array", data, conversion))
    if _is_pair(data):
        return Opened(open_images(data[0], conversion), lambda _: data[1])
    return _open_items(data)


def _open_items(data: Any) -> Opened:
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
        return Opened(ImageItems(origin, data), lambda _: dataset_labels(data, origin))
    items = list(data)
    return Opened(ImageItems(origin, items), lambda _: item_labels(items, origin, class_names(data)))


def _is_pair(data: Any) -> bool:
    """Tell `(images, labels)` from two images, and from a list of two `(image, label)` items."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    images, labels = data
    if hasattr(labels, "ndim"):
        is_column = labels.ndim == 1 or (labels.ndim == 2 and labels.shape[1] == 1)
        return bool(is_column or (labels.ndim == 2 and getattr(images, "ndim", 0) == 4))
    return isinstance(labels, list | tuple | range) and (isinstance(data, tuple) or is_array(images))
