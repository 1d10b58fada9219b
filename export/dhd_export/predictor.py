"""Run an exported `model.onnx` without torch."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dhd_export.contract import (
    CLASSES_KEY,
    FEATURES,
    FITTING_KEY,
    IMAGES,
    MAX_SIDE,
    PROBABILITIES,
    REVIEW,
    TASK_OUTPUTS,
)
from dhd_export.errors import ExportError, root_cause
from dhd_export.sessions import CPU, open_session

_BATCH_IMAGES = 32
# The graph turns a batch into floats before it shrinks it.
_BATCH_PIXELS = 4_000_000
# Larger than most networks' inputs, so that the graph has to shrink it.
_TRIAL_SHAPE = (2, 397, 531, 3)
# A GPU's features may be off by this part of their length. It runs an int8 file in floats, which round less.
_LARGEST_ERROR, _LARGEST_INT8_ERROR = 0.01, 0.2


class Outputs(NamedTuple):
    """One row an image: `probabilities` `[N, classes]`, `features` `[N, D]` and `drift` `[N]`."""

    probabilities: np.ndarray
    features: np.ndarray
    drift: np.ndarray


class CalibratedOutputs(NamedTuple):
    """The same from a calibrated model, and last the boolean `review` `[N]`."""

    probabilities: np.ndarray
    features: np.ndarray
    drift: np.ndarray
    review: np.ndarray


class Predictor:
    """A `model.onnx` in ONNX Runtime, on `auto`, `cpu`, `cuda` or `cuda:N`. 0 `threads` is one a core.

    `inner` takes names from the metadata's list `inner`, whose tensors `named_batches` then gives too.

    Attributes:
        classes: The names of the probabilities' columns.
        provider: The execution provider that really loaded, such as `CPUExecutionProvider`.
        takes_any_size: Whether it does. A file of fixed shapes that resizes takes only the size that it was made for.
        metadata: Every key that was stored with the graph.
    """

    def __init__(
        self, path: str | os.PathLike[str], device: str = "auto", threads: int = 0, inner: Sequence[str] = ()
    ) -> None:
        self._path, self._inner = Path(path), inner
        self._session = open_session(self._path, device, threads, inner)
        self.metadata: dict[str, str] = dict(self._session.get_modelmeta().custom_metadata_map)
        self._check_signature()
        calibrated = any(value.name == REVIEW for value in self._session.get_outputs())
        self._outputs = CalibratedOutputs if calibrated else Outputs
        self.classes: list[str] = self._read_classes()
        shape = self._session.get_inputs()[0].shape
        self._fixed = tuple(shape) if all(isinstance(side, int) for side in shape) else None
        self.takes_any_size = self._fixed is None or FITTING_KEY in self.metadata
        if self._session.get_providers()[0] != CPU:
            self._check_against(open_session(self._path, "cpu", threads, inner), may_fall_back=device == "auto")
        self.provider: str = self._session.get_providers()[0]

    def predict(self, images: Iterable[np.ndarray]) -> Outputs | CalibratedOutputs:
        """The outputs for uint8 `[H, W, 3]` RGB images of any sizes, in order. A calibrated model adds `review`."""
        results = list(self.batches(images))
        if not results:
            return self._outputs(*(output[:0] for output in self._run(np.zeros(self._fixed or (1, 1, 1, 3), np.uint8))))
        return self._outputs(*(np.concatenate(parts) for parts in zip(*results, strict=True)))

    def batches(self, images: Iterable[np.ndarray]) -> Iterator[Outputs | CalibratedOutputs]:
        """The same a batch at a time. `images` is read only as far as that batch needs, and need not end."""
        return (self._outputs(*self._run(batch)) for batch in self._stacked(images))

    def named_batches(self, images: Iterable[np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
        """The same by name, with the `inner` tensors."""
        names = [*self._outputs._fields, *self._inner]
        return (dict(zip(names, self._run(batch, self._inner), strict=True)) for batch in self._stacked(images))

    def fitted(self, image: np.ndarray) -> np.ndarray:
        """`image` as the graph takes it. A file of fixed shapes may say how to resize it."""
        if self._fixed is None:
            return image
        if FITTING_KEY in self.metadata:
            from dhd_export.fitting import Fitting

            try:
                image = Fitting(**json.loads(self.metadata[FITTING_KEY])).apply(image)
            except (AttributeError, KeyError, TypeError, ValueError):
                raise ExportError(f"{self._path}: its metadata has no usable `{FITTING_KEY}`.") from None
        if image.shape != self._fixed[1:]:
            sizes = "{}x{}".format(*self._fixed[1:]), "{}x{}".format(*image.shape)
            raise ExportError(f"{self._path} was exported for images of {sizes[0]}, and one is {sizes[1]}.")
        return image

    def _stacked(self, images: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        checked = (self.fitted(_checked(index, image)) for index, image in enumerate(images))
        return _batches(checked, 1 if self._fixed else _BATCH_IMAGES)

    def _check_against(self, cpu: Any, may_fall_back: bool) -> None:
        """A GPU's kernels can be wrong without an error, as the Resize of onnxruntime-gpu 1.25 and 1.26 is."""
        ramp = np.linspace(0, 255, (shape := self._fixed or _TRIAL_SHAPE)[1])[:, None, None]
        trial = {IMAGES: (ramp * np.random.default_rng(0).random((shape[0], 1, *shape[2:]))).astype(np.uint8)}
        (right,), limit = cpu.run([FEATURES], trial), _LARGEST_ERROR
        if cpu.get_modelmeta().producer_name == "onnx.quantize":
            limit = _LARGEST_INT8_ERROR
        try:
            error = np.linalg.norm(self._session.run([FEATURES], trial)[0] - right)
            if error <= limit * np.linalg.norm(right):
                return
            fault = "it gives other answers than the CPU. Upgrade onnxruntime-gpu"
        except Exception as failure:  # ONNX Runtime's errors share no base class.
            fault = root_cause(failure).rstrip(".")
        if not may_fall_back:
            raise ExportError(f"{self._path} cannot run on the GPU: {fault}.")
        warnings.warn(f"{self._path} runs on the CPU, because the GPU failed a trial: {fault}.", stacklevel=3)
        self._session = cpu

    def _run(self, batch: np.ndarray, inner: Sequence[str] = ()) -> list[np.ndarray]:
        try:
            return self._session.run([*self._outputs._fields, *inner], {IMAGES: batch})
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise ExportError(
                f"{self._path} failed on images of shape {list(batch.shape)}: {root_cause(error)}"
            ) from error

    def _check_signature(self) -> None:
        inputs = [value.name for value in self._session.get_inputs()]
        outputs = [value.name for value in self._session.get_outputs()]
        if inputs != [IMAGES] or not set(TASK_OUTPUTS) <= set(outputs):
            advice = " Pass model.onnx, not the discriminators." if inputs == [FEATURES] else ""
            raise ExportError(
                f"{self._path} is not a model from `dhd export`: it maps {inputs} to {outputs}, "
                f"not {[IMAGES]} to {list(TASK_OUTPUTS)}.{advice}"
            )

    def _read_classes(self) -> list[str]:
        try:
            classes = json.loads(self.metadata[CLASSES_KEY])
        except (KeyError, ValueError):
            classes = None
        if not isinstance(classes, list) or not all(isinstance(name, str) for name in classes):
            raise ExportError(
                f"{self._path} is not a model from `dhd export`: its metadata has no list of `{CLASSES_KEY}`."
            )
        (width,) = (output.shape[-1] for output in self._session.get_outputs() if output.name == PROBABILITIES)
        if isinstance(width, int) and width != len(classes):
            raise ExportError(f"{self._path} names {len(classes)} classes in its metadata, but gives {width}.")
        return classes


def _checked(index: int, given: np.ndarray) -> np.ndarray:
    image = np.array(given)  # A camera may fill the same buffer again.
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or image.size == 0:
        raise ExportError(f"Image {index} is {image.dtype} {list(image.shape)}, not uint8 [H, W, 3].")
    if max(image.shape) > MAX_SIDE:
        raise ExportError(f"Image {index} is {list(image.shape)}, over the limit of {MAX_SIDE:,} pixels a side.")
    return image


def _batches(images: Iterable[np.ndarray], most: int) -> Iterator[np.ndarray]:
    """Runs of images of one size, each stacked into a bounded batch."""
    run: list[np.ndarray] = []
    for image in images:
        if run and run[0].shape != image.shape:
            yield np.stack(run)
            run = []
        run.append(image)
        if len(run) == most or (len(run) + 1) * image.shape[0] * image.shape[1] > _BATCH_PIXELS:
            yield np.stack(run)
            run = []
    if run:
        yield np.stack(run)
