"""Lists, iterables and torch Datasets, whose items are an image, `(image, label)` or a dictionary of those."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from dhd.data.images.decoding import decode_file, decode_image, unreadable
from dhd.data.images.encoded import file_bytes
from dhd.data.images.files import has_large_files
from dhd.data.images.image_set import ImageSet, pixel_content
from dhd.data.images.labels import NoLabelsError, label_names
from dhd.data.images.pixels import array_levels, is_array, is_torch, to_numpy, to_rgb
from dhd.data.images.places import place_of, without_secrets
from dhd.data.tables.names import IMAGE_NAMES, LABEL_NAMES, named
from dhd.errors import DhdError

_SPOT_CHECKS = 8


class ImageItems(ImageSet):
    """The images of anything with a length and an index, fetched when they are read."""

    def __init__(self, origin: str, items: Any) -> None:
        super().__init__(origin)
        if len(items) == 0:
            raise DhdError(f"{origin} holds no images.")
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def name(self, index: int) -> str:
        """The path as it was given in a list, or else the index."""
        # A Dataset would load an image just to be asked for its name.
        image = self._image(index) if isinstance(self._items, list | tuple) else None
        return without_secrets(os.fspath(image)) if isinstance(image, str | os.PathLike) else str(index)

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        """Fetch one item and convert its image."""
        return self._decode(self._image(index), index, side)

    def suits_threads(self) -> bool:
        """For a list of paths. A Dataset or a PIL image may hold a file open."""
        return self._is_list_of_paths and has_large_files(place_of(self._image(index)) for index in range(len(self)))

    @cached_property
    def _is_list_of_paths(self) -> bool:
        images = map(self._image, range(len(self)))
        return isinstance(self._items, list | tuple) and all(isinstance(image, str | os.PathLike) for image in images)

    def _content(self, index: int) -> bytes:
        image = self._image(index)
        if isinstance(image, str | os.PathLike):
            return file_bytes(place_of(image))
        return pixel_content(self._decode(image, index))

    def _image(self, index: int) -> Any:
        item = _item(self._items, index, self.origin)
        if isinstance(item, Mapping):
            return item[_image_key(item, self.origin)]
        return item[0] if isinstance(item, tuple | list) and item else item

    def _decode(self, image: Any, index: int, side: int | None = None) -> np.ndarray:
        origin = f"image {index} of {self.origin}"
        if isinstance(image, str | os.PathLike):
            return decode_file(place_of(image), self.conversion, side)
        if isinstance(image, Image.Image):
            return decode_image(image, origin, self.conversion)
        if is_array(image) and image.ndim in (2, 3):
            return to_rgb(array_levels(to_numpy(image)[None], origin, self.conversion)[0], self.conversion, origin)
        found = f"shape {list(image.shape)}" if is_array(image) else f"type {type(image).__name__}"
        raise DhdError(f"{origin} has {found}, but an image is a path, a PIL image or an array of 2 or 3 axes.")


def item_labels(items: Any, origin: str, classes: Sequence[Any] | None = None) -> list[str]:
    """The name of each item's label, looked up in `classes` where those are given."""
    return label_names((_label(items, index, origin) for index in range(len(items))), origin, classes)


def dataset_labels(dataset: Any, origin: str) -> list[str]:
    """The name of each item's label, without loading the images where that can be trusted."""
    if is_torch(dataset, "ConcatDataset"):
        return [name for part in dataset.datasets for name in dataset_labels(part, origin)]
    if is_torch(dataset, "Subset") and _indexed_by(dataset, "torch."):
        names = dataset_labels(dataset.dataset, origin)
        return [names[int(index)] for index in dataset.indices]
    if _has_true_targets(dataset, origin):
        return label_names(dataset.targets, origin, class_names(dataset))
    return item_labels(dataset, origin, class_names(dataset))


def class_names(dataset: Any) -> list[Any] | None:
    """The Dataset's `classes`, unless a transform has changed what its labels mean."""
    classes = getattr(dataset, "classes", None)
    # Hugging Face's keep the names with the column.
    if isinstance(columns := getattr(dataset, "features", None), Mapping) and (keys := _keys(columns, LABEL_NAMES)):
        classes = getattr(columns[keys[0]], "names", classes)
    transformed = getattr(dataset, "target_transform", None) is not None
    return list(classes) if isinstance(classes, list | tuple | np.ndarray) and not transformed else None


def _has_true_targets(dataset: Any, origin: str) -> bool:
    # A subclass or a transform may relabel items, and editing `samples` leaves `targets` stale.
    if not _indexed_by(dataset, "torchvision.") or getattr(dataset, "target_transform", None) is not None:
        return False
    if len(getattr(dataset, "targets", ())) != len(dataset):
        return False
    spots = np.linspace(0, len(dataset) - 1, min(_SPOT_CHECKS, len(dataset)), dtype=int)
    return all(np.array_equal(_label(dataset, index, origin), dataset.targets[index]) for index in spots)


def _indexed_by(dataset: Any, library: str) -> bool:
    return getattr(type(dataset).__getitem__, "__module__", "").startswith(library)


def _item(items: Any, index: int, origin: str) -> Any:
    try:
        return items[int(index)]
    except OSError as error:
        raise unreadable(f"image {index} of {origin}", error) from error


def _label(items: Any, index: int, origin: str) -> Any:
    item = _item(items, index, origin)
    fault = DhdError if index else NoLabelsError
    if isinstance(item, Mapping):
        if not (keys := _keys(item, LABEL_NAMES)):
            raise fault(f"{origin} has no labels: item {index} has the keys {list(item)}. Name one of them `label`.")
        return item[keys[0]]
    if not isinstance(item, tuple | list) or len(item) < 2:
        raise fault(f"{origin} has no labels: item {index} is not a pair (image, label).")
    return item[1]


def _image_key(item: Mapping[Any, Any], origin: str) -> Any:
    usual = _keys(item, IMAGE_NAMES)
    # An image that is at hand goes before its file's name, which may be another machine's.
    loaded = [key for key in usual if not isinstance(item[key], str | os.PathLike)]
    pictures = [key for key, value in item.items() if isinstance(value, Image.Image)]
    if keys := loaded or (pictures if len(pictures) == 1 else usual):
        return keys[0]
    raise DhdError(f"The items of {origin} have the keys {list(item)}. Name the one that holds the image `image`.")


def _keys(item: Mapping[Any, Any], wanted: Sequence[str]) -> list[Any]:
    keys = list(item)
    return [keys[position] for position in named(list(map(str, keys)), wanted)]
