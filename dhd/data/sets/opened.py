"""Data of any form, once it is open."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from dhd.data.images.image_set import ImageSet


@dataclass(frozen=True)
class Opened:
    """Its images, and functions for the rest, so that nothing is read unless somebody needs it.

    `labels` takes whether an image may have none, which then has the empty one. `column` takes a column's name.
    """

    images: ImageSet
    labels: Callable[[bool], Iterable[Any]] | None = None
    column: Callable[[str], Sequence[str]] | None = None

    @classmethod
    def by_row(
        cls,
        images: ImageSet,
        rows: Iterable[int],
        labels: Callable[[bool], Sequence[str]],
        column: Callable[[str], Sequence[str]],
    ) -> "Opened":
        """For images that each have the label and the cells of one of some `rows`, as a video's frames do."""
        return cls(images, lambda partly: _spread(labels(partly), rows), lambda name: _spread(column(name), rows))


def _spread(values: Sequence[str], rows: Iterable[int]) -> list[str]:
    return [values[row] for row in rows]
