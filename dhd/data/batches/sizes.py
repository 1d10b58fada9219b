"""Image sizes as users write them."""

import re
from collections.abc import Sequence

from dhd.data.batches.preprocessing import Preprocessing, as_pair
from dhd.errors import DhdError


def parse_size(size: int | str | Sequence[int]) -> int | tuple[int, int]:
    """One number, or (height, width), from either or from a text such as "224x224"."""
    if not isinstance(size, str):
        return size if isinstance(size, int) else as_pair(size)
    if not (sides := re.fullmatch(r"\s*(\d+)\s*(?:[xX×]\s*(\d+)\s*)?", size)):
        raise DhdError(f"size is a height and a width such as 224x224, not {size!r}.")
    return (int(sides[1]), int(sides[2])) if sides[2] else int(sides[1])


def parse_shape(size: int | str | Sequence[int] | None) -> tuple[int, int] | None:
    """A network's height and width, if a `size` is given. One that no network may have is refused."""
    return None if size is None else Preprocessing(as_pair(parse_size(size))).shape
