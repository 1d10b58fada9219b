"""An exported `model.onnx` behind the interface of a `Model`. Imports no torch."""

import base64
import hashlib
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import dhd_export
from dhd.data import ImageSet
from dhd.data.images.ahead import decoded
from dhd.data.images.conversion import WHITE, Conversion
from dhd.data.images.decoding import check_proportions
from dhd.data.images.marks import pack, unpack
from dhd.data.images.window import parse_window
from dhd.drift.looks import Clues
from dhd.drift.reference import Reference
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.predictions import Answers, Classifier
from dhd.model.provenance import ID_DIGITS
from dhd.precision import FP32
from dhd.progress import track
from dhd_export.contract import DRIFT, FEATURES, INNER_KEY, PROBABILITIES, REVIEW

if TYPE_CHECKING:
    from dhd.model.model import Model

_WINDOW_KEY, _TRANSPARENCY_KEY, _DRIFT_KEY, _LEAST_SIDE_KEY = "window", "transparency", "drift", "least_side"
_MARKS_KEY = "learnt_from"
SHORTER_SIDE_KEY, ABOUT_KEY, VERSION_KEY = "shorter_side", "about", "dhd_version"
# What an export repeats of its model's `info`, and the day on which it was `exported`.
ABOUT = (
    *("id", "parent", "date", "exported", "last_verdict", "measured", "calibration"),
    *("source_accuracy", "source_images_scored", "held_out"),
)
_WITHOUT_CLUES = "does not give its pixel statistics, so mild changes may pass and none is named. Export it again."

Value = TypeVar("Value")


@contextmanager
def export_errors() -> Iterator[None]:
    """Raise `dhd_export`'s errors as ours, so that users catch one kind."""
    try:
        yield
    except dhd_export.ExportError as error:
        raise DhdError(str(error)) from error


def serving_metadata(model: "Model") -> dict[str, str]:
    """What an `OnnxModel` needs beside the graph to behave as `model` does."""
    values = {_WINDOW_KEY: model.conversion.window, _TRANSPARENCY_KEY: model.conversion.transparency}
    measures = {_DRIFT_KEY: model.drift_reference, _LEAST_SIDE_KEY: model.least_side}
    of_files, of_pixels = pack(model.learnt_from)
    marks = {"files": of_files, "pixels": base64.b64encode(of_pixels.tobytes()).decode()}
    return {key: json.dumps(value) for key, value in {**values, **measures, _MARKS_KEY: marks}.items()}


class OnnxModel(Classifier):
    """Runs in ONNX Runtime."""

    def __init__(self, path: StrPath, device: str = "auto") -> None:
        self.origin = str(path)
        self._path, self._content = Path(path).absolute(), b""
        self._open(device, path=path)

    def __getstate__(self) -> tuple[str, bytes]:
        """The file travels with it, since another machine may not have one."""
        return self.origin, self._content or self._path.read_bytes()

    def __setstate__(self, state: tuple[str, bytes]) -> None:
        self.origin, self._content = state
        self._open("cpu")

    @property
    def provider(self) -> str:
        """The execution provider that really loaded."""
        return self._predictor.provider

    @property
    def id(self) -> str:
        """That of the model that was exported. If the file records none, its digest stands in."""
        return self.info()["id"]

    def info(self) -> dict[str, Any]:
        """What the file says about itself, as JSON values. What it does not record is None."""
        about = self._stored(ABOUT_KEY, lambda about: dict.fromkeys(ABOUT) | (about or {}))
        about["id"] = about["id"] or hashlib.sha256(Path(self.origin).read_bytes()).hexdigest()[:ID_DIGITS]
        return {**about, VERSION_KEY: self._predictor.metadata.get(VERSION_KEY), "classes": list(self.classes)}

    @property
    def conversion(self) -> Conversion:
        """How 16-bit and transparent images become 8-bit RGB."""
        window = self._stored(_WINDOW_KEY, parse_window)
        return self._stored(_TRANSPARENCY_KEY, lambda transparency: Conversion(window, transparency or WHITE))

    @property
    def drift_reference(self) -> dict[str, Any]:
        """How drift was calibrated."""
        return self._stored(_DRIFT_KEY, self._checked_reference)

    @property
    def learnt_from(self) -> list[str]:  # type: ignore[override]
        """The marks of the images whose labels have taught it. An export of the first release has none."""
        return self._stored(
            _MARKS_KEY, lambda kept: unpack(kept["files"], base64.b64decode(kept["pixels"])) if kept else []
        )

    def _stored(self, key: str, parse: Callable[[Any], Value]) -> Value:
        try:
            return parse(json.loads(self._predictor.metadata.get(key, "null")))
        except (DhdError, KeyError, TypeError, ValueError):
            raise DhdError(f"{self.origin}: its metadata has no usable `{key}`. Export the model again.") from None

    def _checked_reference(self, stored: Any) -> dict[str, Any]:
        if stored["images"] is not None:
            Reference.parse(stored, len(self.classes))
        return stored

    @property
    def _reviews(self) -> bool:
        return REVIEW in self._predictor._outputs._fields

    def _open(self, device: str, inner: tuple[str, ...] = (), path: StrPath | None = None) -> None:
        # ONNX Runtime would take every core. Ray gives a worker its share by this variable, as torchrun does.
        threads = os.environ.get("OMP_NUM_THREADS", "")
        with export_errors(), ExitStack() as stack:
            if self._content:
                path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / Path(self.origin).name
                path.write_bytes(self._content)
            self._predictor = dhd_export.Predictor(
                path or self._path, device, int(threads) if threads.isdecimal() else 0, inner
            )
        self._device, self._inner, self.classes = device, inner, self._predictor.classes

    def _classify(self, images: ImageSet, device: str, precision: str, clues: bool = False) -> Answers:
        return self._answering(device, precision, len(images), clues)(images)

    def _answering(
        self, device: str, precision: str, count: int, clues: bool = False, cached: bool = True
    ) -> Callable[[ImageSet], Answers]:
        if clues and INNER_KEY not in self._predictor.metadata:
            warnings.warn(f"{self.origin}: {_WITHOUT_CLUES}", stacklevel=5)
            clues = False
        if device != self._device or (clues and not self._inner):
            self._open(device, Clues._fields if clues else ())
        return partial(self._answers, precision=precision, clues=clues)

    def _answers(self, images: ImageSet, precision: str, clues: bool) -> Answers:
        # Filled in place and without the features, so that a large set takes no more memory than its results.
        found: dict[str, np.ndarray] = {}
        rows = slice(0, 0)
        with export_errors():
            for batch in self._predictor.named_batches(self._read(images, precision)):
                rows = slice(rows.stop, rows.stop + len(batch.pop(FEATURES)))
                found = found or {
                    name: np.empty((len(images), *one.shape[1:]), one.dtype) for name, one in batch.items()
                }
                for name, one in batch.items():
                    found[name][rows] = one
        measured = Clues(*(found[name] for name in Clues._fields)) if clues else None
        return Answers(found[PROBABILITIES], found[DRIFT], found.get(REVIEW), measured)

    def _read(self, images: ImageSet, precision: str) -> Iterator[np.ndarray]:
        shorter_side = self._stored(SHORTER_SIDE_KEY, lambda side: int(side or 0))
        least_side = self._stored(_LEAST_SIDE_KEY, lambda side: max(0, int(side or 0)) or None)
        read = decoded(images, side=least_side if precision != FP32 and self._predictor.takes_any_size else None)
        for _, image in zip(track(range(len(images)), "Reading images"), read, strict=True):
            check_proportions(image.shape[0], image.shape[1], shorter_side)
            yield image
