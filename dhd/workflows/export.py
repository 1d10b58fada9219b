"""Export a model for serving."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import dhd_export
from dhd.data import Data, ImageSet, open_images
from dhd.data.batches.preprocessing import as_pair
from dhd.data.batches.sizes import parse_shape
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable
from dhd.model.graphs import DiscriminatorGraph, TaskGraph
from dhd.model.model import Model, check_model
from dhd.model.onnx_model import ABOUT, ABOUT_KEY, SHORTER_SIDE_KEY, VERSION_KEY, export_errors, serving_metadata
from dhd.model.provenance import today
from dhd.report.words.provenance import evidence_sentences, origin_sentence
from dhd.report.words.rule import rule_sentences
from dhd_export.contract import FITTING_KEY
from dhd_export.fitting import Fitting

_MOST_INT8_IMAGES = 256
_NO_PROMISE = "The int8 file keeps the output `review`, but promises nothing: the rule was proved for float32 alone."


def export(
    model: Model,
    out: StrPath,
    *,
    format: str = "onnx",
    int8: Data | None = None,
    input_size: int | tuple[int, int] | str | None = None,
) -> dhd_export.Exported:
    """Write the task model, the discriminators and a card into the folder `out`: "onnx", "torchscript" or "pt2".

    A model that has seen no source has no discriminators.
    The files are checked against torch before they take their names. The result has their paths as
    `files`, the model card's as `card`, and the largest difference in probability that the check found as
    `difference`.

    With `int8`, which is data like what the model will meet, `model.onnx` is quantised. Labels are not read. The
    result's `int8` compares it with float32, and a warning says where it does not pay.

    With `input_size` (height, width), every shape is fixed, for one image. If that is the network's own size, the
    graph does not resize, and the card says how to.
    """
    check_model(model, "export")
    check_writable(out, folder=True)
    input_size, preprocessing = parse_shape(input_size), model.preprocessing
    sample = None if int8 is None else _Sample(open_images(int8, model.conversion))
    if model.calibration and not model.calibration.answered:
        warnings.warn("The model's rule sends every image to review. Calibrate it again.", stacklevel=2)
    if sample is not None and model.calibration:
        warnings.warn(_NO_PROMISE, stacklevel=2)
    model = model.copy_to(torch.device("cpu"))
    discriminators = None if model.source.source_head is None else DiscriminatorGraph(model).eval()
    size, resizes = preprocessing.size, input_size != preprocessing.shape
    resizing = {SHORTER_SIDE_KEY: str(size)} if isinstance(size, int) else {}
    if not resizes:
        resizing[FITTING_KEY] = json.dumps({field: getattr(preprocessing, field) for field in Fitting._fields})
    facts: dict[str, Any] = model.info() | {"exported": today()}
    rule = [*rule_sentences(facts["calibration"])] if model.calibration else []
    if sample is not None:
        # What was measured or proved of the float32 model does not hold for a quantised one.
        facts, rule = facts | {"measured": None, "calibration": None}, [_NO_PROMISE] * bool(rule)
    about = {ABOUT_KEY: json.dumps({key: facts[key] for key in ABOUT}), VERSION_KEY: facts[VERSION_KEY]}
    with export_errors():
        return dhd_export.export(
            TaskGraph(model, resizes).eval(),
            discriminators,
            Path(out),
            format=format,
            classes=model.classes,
            size=as_pair(size),
            discriminator_outputs=discriminators.outputs if discriminators else (),
            metadata={**about, **resizing, **serving_metadata(model)},
            lineage=[origin_sentence(facts), *_lineage(model), *rule, *evidence_sentences(facts)],
            int8=sample,
            input_size=input_size,
        )


class _Sample(Sequence[np.ndarray]):
    """Some of `images`, in a fixed random order. Photos are large, so each is decoded when it is asked for."""

    def __init__(self, images: ImageSet) -> None:
        if len(images) < 2:
            raise DhdError(f"{images.origin}: one image cannot both calibrate int8 and try it. Give more.")
        self._images = images.subset(np.random.default_rng(0).permutation(len(images))[:_MOST_INT8_IMAGES])
        # A broken one is named now, before the export's time is spent.
        for index in range(len(self)):
            self._images.read(index)

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: Any) -> Any:
        return self._images.read(index)


def _lineage(model: Model) -> Iterator[str]:
    architecture, (height, width) = model.encoder.architecture, model.preprocessing.shape
    learners = f", in an ensemble of {1 + len(model.peers)}" if model.peers else ""
    yield f"Backbone: {architecture.name}, on {height}x{width} images{learners}"
    for number, stage in enumerate(model.history, start=1):
        facts = [f"{key} {stage[key]}" for key in ("method", "seed") if stage.get(key) is not None]
        outcome = f": {stage['outcome']}" if "outcome" in stage else ""
        yield ", ".join([f"{number}. {stage['verb']} on {stage['images']} images", *facts]) + outcome
