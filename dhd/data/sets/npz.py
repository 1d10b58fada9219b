"""The images and labels in an `.npz` file. No other entry is loaded, and nothing is unpickled."""

import zipfile

import numpy as np

from dhd.data.images.decoding import unreadable
from dhd.data.images.labels import NoLabelsError, label_names
from dhd.data.images.places import Place
from dhd.data.tables.columns import Columns, column_called
from dhd.data.tables.names import words
from dhd.errors import DhdError

_IMAGE_WORDS = {"images", "image", "imgs", "img", "x", "data", "pixels", "inputs"}
_LABEL_WORDS = {"labels", "label", "y", "targets", "target"}


def npz_images(path: Place, columns: Columns) -> np.ndarray:
    """The entry that is chosen, or the only one that is named like images."""
    return _read(path, _image_entry(path, _entries(path), columns.image))


def npz_labels(path: Place, columns: Columns) -> np.ndarray:
    """The entry that is chosen, or the one that goes with the images, as `y_test` does with `x_test`."""
    entries = _entries(path)
    images = _image_entry(path, entries, columns.image)
    if columns.label is not None:
        found = [name for name in entries if name == columns.label]
    else:
        labels = [name for name in entries if _LABEL_WORDS & set(words(name)) or name == "arr_1"]
        part = set(words(images)) - _IMAGE_WORDS
        partners = [name for name in labels if set(words(name)) - _LABEL_WORDS == part]
        plain = [name for name in labels if name in _LABEL_WORDS or name == "arr_1"]
        found = ["labels"] if "labels" in (partners or plain) else partners or plain
    if len(found) != 1:
        fault = DhdError if found or columns.label else NoLabelsError
        raise fault(f"{path} has no labels that clearly go with {images}. {_choose(entries, '--label-column')}")
    return _read(path, found[0])


def npz_column(path: Place, name: str) -> list[str]:
    """The entry of that `name`, as text."""
    entries = _entries(path)
    return label_names(_read(path, entries[column_called(path, entries, name)]), f"{path}, {name}")


def _image_entry(path: Place, entries: list[str], chosen: str | None) -> str:
    if (chosen or "images") in entries:
        return chosen or "images"
    found = [name for name in entries if _IMAGE_WORDS & set(words(name)) or name == "arr_0"]
    found = [name for name in found if not _LABEL_WORDS & set(words(name))]
    if chosen or len(found) != 1:
        fault = "several sets of images" if found and not chosen else f"no entry named {chosen or 'images'}"
        raise DhdError(f"{path} has {fault}. {_choose(entries, '--image-column')}")
    return found[0]


def _choose(entries: list[str], flag: str) -> str:
    return f"Its entries are {', '.join(entries) or 'none'}: choose one with {flag}."


def _entries(path: Place) -> list[str]:
    try:
        with path.open("rb") as file, zipfile.ZipFile(file) as archive:
            return [name.removesuffix(".npy") for name in archive.namelist()]
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile) as error:
        raise DhdError(f"{path} is damaged, unreadable or not an .npz file.") from error


def _read(path: Place, entry: str) -> np.ndarray:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            return np.atleast_1d(archive[entry])
    except Exception as error:  # zipfile, zlib and NumPy each have their own types.
        raise unreadable(f"{path}: the entry `{entry}`", error) from error
