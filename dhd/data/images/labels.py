"""Labels are names, and classes are matched by name alone."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dhd.data.images.image_set import ImageSet
from dhd.errors import DhdError

MAX_CLASSES = 10_000

_MOST_NAMES_SHOWN = 5


class NoLabelsError(DhdError):
    """The data has no labels at all, as against labels with a fault."""


@dataclass(frozen=True)
class LabelledImages:
    """Images, and the name of each one's class."""

    images: ImageSet
    labels: list[str]

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.images):
            raise DhdError(f"{self.images.origin}: {len(self.images)} images but {len(self.labels)} labels.")

    @property
    def classes(self) -> list[str]:
        """The distinct labels in natural order, so that 2 comes before 10."""
        return sorted(set(self.labels), key=natural_order)

    def subset(self, indices: Sequence[int]) -> "LabelledImages":
        """These images and their labels, in this order."""
        return LabelledImages(self.images.subset(indices), [self.labels[index] for index in indices])

    def indices(self, classes: Sequence[str]) -> np.ndarray:
        """Each label's position in `classes`, as int64. Raises `DhdError` for names that are not there."""
        position = {name: index for index, name in enumerate(classes)}
        unknown = [name for name in self.classes if name not in position]
        if unknown:
            shown = [_with_nearest(name, classes) for name in unknown[:_MOST_NAMES_SHOWN]]
            if len(unknown) > len(shown):
                shown.append(f"and {len(unknown) - len(shown)} more")
            raise DhdError(
                f"{self.images.origin} has classes that the model does not know: {', '.join(shown)}. "
                "Classes are matched by name."
            )
        return np.array([position[name] for name in self.labels], dtype=np.int64)


def label_names(labels: Iterable[Any], origin: str, classes: Sequence[Any] | None = None) -> list[str]:
    """Each label's name: its text, or a whole number's digits, or its entry in `classes` if given."""
    if not isinstance(labels, Iterable):
        raise DhdError(f"{origin}: labels are a list with one for each image, not {type(labels).__name__}.")
    return [_name(label, origin, index, classes) for index, label in enumerate(labels)]


def _name(label: Any, origin: str, index: int, classes: Sequence[Any] | None) -> str:
    if hasattr(label, "item") and all(length == 1 for length in label.shape):
        label = label.item()
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str) and label:
        # macOS and Linux spell the same accented folder name with different code points. A name in
        # an old encoding holds surrogates, which could not be printed.
        return unicodedata.normalize("NFC", label).encode(errors="backslashreplace").decode()
    if not (isinstance(label, int) or (isinstance(label, float) and label.is_integer())):
        found = f"an array of shape {list(label.shape)}" if hasattr(label, "shape") else repr(label)
        raise DhdError(f"{origin}: label {index} is {found}, but a label is one name or one whole number.")
    if classes is None:
        return str(int(label))
    if not 0 <= label < len(classes):
        raise DhdError(f"{origin}: label {index} is {label}, but `classes` has only {len(classes)} names.")
    return _name(classes[int(label)], origin, index, None)


def natural_order(name: str) -> tuple[list[int | str], str]:
    """A key for sorting names, by which 2 comes before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if part.isdecimal() else part for part in parts], name


def _with_nearest(name: str, classes: Sequence[str]) -> str:
    known = {known.casefold(): known for known in classes}
    nearest = difflib.get_close_matches(name.casefold(), known, n=1, cutoff=0)
    return f"{name!r} (nearest: {known[nearest[0]]!r})" if nearest else repr(name)
