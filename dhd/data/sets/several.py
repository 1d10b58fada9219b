"""An argument that takes one set of labelled images, or a list of such sets."""

import os
from collections.abc import Sequence

from torch.utils.data import Dataset

from dhd.data.images.labels import LabelledImages
from dhd.data.sets.opening import Data, Files


def several(given: Data | Sequence[Data] | None) -> list[Data]:
    """A list whose entries are paths, or pairs of many images and their labels, is several sets."""
    if given is None:
        return []
    if isinstance(given, tuple) and all(isinstance(entry, str | os.PathLike | Files) for entry in given):
        return list(given)
    return list(given) if isinstance(given, list) and all(map(_is_set, given)) else [given]


def _is_set(entry: object) -> bool:
    if isinstance(entry, tuple) and len(entry) == 2:
        return isinstance(entry[1], list | tuple | range) or getattr(entry[1], "ndim", 0) > 0
    return isinstance(entry, str | os.PathLike | Files | LabelledImages | Dataset)
