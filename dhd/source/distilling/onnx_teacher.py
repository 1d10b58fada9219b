"""A classifier that exists only as somebody else's ONNX file."""

import ast
import json
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dhd.data import ImageSet
from dhd.data.batches.preprocessing import Normalise
from dhd.data.images.ahead import decoded
from dhd.data.images.conversion import IGNORE, Conversion
from dhd.data.tables.class_names import ClassNames, classes_among, made_unique, parse_classes
from dhd.errors import DhdError
from dhd.model.foreign.found import Found
from dhd.model.foreign.inputs import Inputs
from dhd.progress import track
from dhd_export.errors import root_cause

_FLOATS = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(double)": np.float64}
_TYPES = {**_FLOATS, "tensor(uint8)": np.uint8}
_SCORE_NAMES = "probabilities", "probs", "logits", "logit"
_ROUNDING = 1e-3


class OnnxTeacher:
    """The graph in an ONNX Runtime `session`, and what its owner says of it."""

    conversion = Conversion(transparency=IGNORE)  # As for an attached classifier.

    def __init__(self, path: Path, session: Any, classes: ClassNames | None, inputs: Inputs) -> None:
        self._path, self._session = path, session
        self._input, *others = taken = session.get_inputs()
        shape, as_bytes = self._input.shape, self._input.type not in _FLOATS
        # Hugging Face's exports leave the number of channels free, and name the axis.
        axes = [axis for axis in (1, 3) if len(shape) == 4 and (shape[axis] in (1, 3) or "channel" in str(shape[axis]))]
        if others or len(axes) != 1 or self._input.type not in _TYPES:
            raise self._error(f"takes {_listed(taken)}, and not one batch of NCHW or NHWC images of 1 or 3 channels.")
        self._axis, fixed = axes[0], [side if isinstance(side, int) else None for side in shape]
        channels = fixed.pop(self._axis) or len(inputs.mean or "RGB")
        self._batch, sides = fixed[0] or 1, tuple(fixed[1:])
        if as_bytes and (inputs.mean or inputs.std):
            raise self._error("takes bytes, and scales them itself. Leave out --mean and --std.")
        if not as_bytes and not len(inputs.mean or ()) == len(inputs.std or ()) == channels:
            raise self._error(
                f"does not say how its images are scaled. Give --mean and --std, {channels} number(s) each, for pixels "
                "from 0 to 1. They are 0 and 1 to leave those as they are, and 0 and 0.00392157 for 0 to 255."
            )
        if inputs.size is None and (None in sides or inputs.crop):
            raise self._error("does not say what images are resized to. Give --teacher-size.")
        unscaled = {"mean": (0.0,) * channels, "std": (1 / 255,) * channels}
        self._preprocessing = inputs.over(Found((), inputs={"size": sides, **unscaled}), self.conversion, None)
        if any(side not in (None, given) for side, given in zip(sides, self._preprocessing.shape, strict=True)):
            raise self._error(f"takes {_listed(taken)}, and --teacher-size and --crop give {inputs.shape}.")
        noted = _classes_in(session.get_modelmeta().custom_metadata_map)
        self.classes = noted if classes is None else list(parse_classes(classes))
        if not self.classes:
            raise self._error("does not name its classes. Give --classes, in the order of its outputs.")
        if self.classes != noted and sorted(self.classes) == sorted(noted):
            raise self._error("has the same classes in another order. Leave out --classes.")
        self._output = self._scores_name()

    def probabilities(self, images: ImageSet) -> Tensor:
        """[n, classes]. Scores that all lie from 0 to 1 are probabilities. A single one is the second class's."""
        fitted, starts = map(self._preprocessing.fit, decoded(images)), range(0, len(images), self._batch)
        rows = [self._run([*islice(fitted, self._batch)], [self._output])[0] for _ in track(starts, "Reading images")]
        scores = torch.cat(rows)[: len(images)]
        single = scores.shape[1] == 1
        if "logit" in self._output.lower() or (scores - 0.5).abs().max() > 0.5 + _ROUNDING:
            scores = scores.sigmoid() if single else scores.softmax(1)
        if (lost := scores.isnan().any(1)).any():
            raise self._error(f"answers NaN for {images.name(int(lost.nonzero()[0]))}.")
        scores = (torch.cat([1 - scores, scores], 1) if single else scores).clamp(min=torch.finfo().tiny)
        return scores / scores.sum(1, keepdim=True)

    def _scores_name(self) -> str:
        """The only output, or the one that is named as scores are, or the only one as wide as the classes."""
        outputs, count = self._session.get_outputs(), len(self.classes)
        names = [output.name for output in outputs if output.type in _FLOATS]
        names = [name for wanted in _SCORE_NAMES for name in names if name.lower() == wanted][:1] or names
        trial = self._run([torch.zeros(*self._preprocessing.shape, 3)], names) if names else []
        widths = (1, 2) if count == 2 and len(names) == 1 else (count,)
        fitting = [name for name, scores in zip(names, trial, strict=False) if scores.shape[1] in widths]
        if len(fitting) != 1:
            raise self._error(f"gives {_listed(outputs)}, and no one output plainly scores {count} classes.")
        return fitting[0]

    def _run(self, images: list[Tensor], names: list[str]) -> list[Tensor]:
        """Each output as [batch, width]. The last image fills a batch up."""
        pixels = torch.stack(images + images[-1:] * (self._batch - len(images))).permute(0, 3, 1, 2).float()
        pixels = Normalise(self._preprocessing)(pixels).movedim(1, self._axis)
        batch = (pixels if self._input.type in _FLOATS else pixels.round()).numpy().astype(_TYPES[self._input.type])
        try:
            outputs = self._session.run(names, {self._input.name: batch})
            return [torch.from_numpy(output).float().reshape(self._batch, -1) for output in outputs]
        except Exception as error:  # ONNX Runtime's errors share no base class.
            raise self._error(f"failed on images of shape {list(batch.shape)}: {root_cause(error)}") from error

    def _error(self, fault: str) -> DhdError:
        return DhdError(f"{self._path}: {fault}")


def _listed(values: list[Any]) -> str:
    return " and ".join(f"{value.name} ({value.type} {value.shape})" for value in values)


def _classes_in(metadata: dict[str, str]) -> list[str]:
    """As JSON, or as Ultralytics writes its `names`."""
    notes = {}
    for key, text in metadata.items():
        for parse in ast.literal_eval, json.loads:
            with suppress(ValueError, TypeError, SyntaxError, RecursionError):
                notes["classes" if key == "names" else key] = parse(text)
    return made_unique(classes_among(notes) or ())
