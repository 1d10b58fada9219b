"""A model as a step of somebody's own Ray Data job. An ONNX file needs no torch, and this file no Ray."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dhd.data.images.decoding import decode_file
from dhd.data.images.places import Held
from dhd.data.images.stretches import without_broken
from dhd.data.sets.datasets import ImageItems
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.opening import as_classifier
from dhd.model.passes import with_errors
from dhd.model.prediction_rows import columns
from dhd.model.predictions import Classifier
from dhd.precision import AUTO, check_precision
from dhd.progress import silenced

_MANY = 2**31


class BatchPredictor:
    """For `Dataset.map_batches`: it takes a batch's columns, and puts `predict`'s in the place of the images.

    Those are `label`, `confidence`, `drift`, any `review`, and `error`, which is empty unless the image is broken.

    Args:
        model: The path of a `.dhd` or an `.onnx` file that every worker can open, or a `Model`. Ray cannot send one
            that has a Hugging Face backbone.
        column: The one with the images: files' bytes, Hugging Face's records of `bytes` and `path`, arrays or paths.
            Paths stay in the result.
        probabilities: Add a column `p_<class>` for each class.
        prefix: Goes before the new columns' names, for a batch that has a `label` of its own.
        device: "auto", "cpu" or "cuda".
        precision: "auto", "fp32" for exact results, or "bf16".
    """

    def __init__(
        self, model: Classifier | StrPath, column: str = "image", *, probabilities: bool = False, prefix: str = "",
        device: str = "auto", precision: str = AUTO,
    ) -> None:  # fmt: skip
        self._classifier = as_classifier(model, device)
        self._answer = self._classifier._answering(device, check_precision(precision), _MANY, cached=False)
        self._column, self._probabilities, self._prefix = column, probabilities, prefix

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, np.ndarray]:
        if self._column not in batch:
            raise DhdError(f"The batch has no column {self._column!r}, but {', '.join(batch)}. Name one as `column`.")
        cells = list(batch[self._column])
        images = _Cells("the batch", cells).converted(self._classifier.conversion)
        with silenced():
            made = with_errors(self._classifier, images, *without_broken(self._answer, images))
        new = columns(made, self._probabilities)
        new = {self._prefix + name: one for name, one in new.items() if name != "image"}
        are_paths = any(isinstance(cell, str) for cell in cells)
        kept = {name: one for name, one in batch.items() if name != self._column or are_paths}
        if twice := kept.keys() & new.keys():
            raise DhdError(f"The batch has a column {min(twice)!r} already. Give a `prefix`, such as 'predicted_'.")
        return kept | {name: np.array(one, object) if isinstance(one, list) else one for name, one in new.items()}


class _Cells(ImageItems):
    def _image(self, index: int) -> Any:
        cell = self._items[index]
        return (cell.get("bytes") or cell.get("path")) if isinstance(cell, Mapping) else cell

    def read(self, index: int, side: int | None = None) -> np.ndarray:
        if isinstance(content := self._image(index), bytes):
            return decode_file(Held(f"image {index} of {self.origin}", content), self.conversion, side)
        return super().read(index, side)
