"""Write a task model and its discriminators, and check them against torch."""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import numpy as np
import torch
from torch import nn

from dhd_export.card import model_card
from dhd_export.contract import CLASSES_KEY, FEATURES, IMAGES, PROBABILITIES, REVIEW, TASK_OUTPUTS
from dhd_export.errors import ExportError, root_cause
from dhd_export.graph import Graph, OfFeatures, OfImages
from dhd_export.int8_report import Int8Report, compare
from dhd_export.parity import check_parity, probe_images, synthetic_images
from dhd_export.predictor import Predictor
from dhd_export.quiet import quiet
from dhd_export.staging import staged

# Each has a module `<format>_format` with `SUFFIX`, `write` and `load`.
FORMATS = ("onnx", "torchscript", "pt2")
_MOST_CALIBRATION_IMAGES = 64


@dataclass(frozen=True)
class Exported:
    """What an export wrote and measured.

    Attributes:
        files: The task model and any discriminators.
        card: The model card.
        difference: The largest difference in probability between torch and the float32 task model.
        int8: How the int8 task model compares with that one, if it took its place.
    """

    files: list[Path]
    card: Path
    difference: float
    int8: Int8Report | None


def export(
    task: nn.Module,
    discriminators: nn.Module | None,
    out: Path,
    *,
    format: str = "onnx",
    classes: Sequence[str],
    size: tuple[int, int],
    discriminator_outputs: Sequence[str],
    metadata: Mapping[str, str] = {},
    lineage: Sequence[str] = (),
    int8: Sequence[np.ndarray] | None = None,
    input_size: tuple[int, int] | None = None,
) -> Exported:
    """Write `model`, any `discriminators` and a card into the folder `out`, as `onnx`, `torchscript` or `pt2`.

    Both modules are float32, on the CPU and in eval mode. `task` maps uint8 `[N, H, W, 3]` images of any
    size, which it resizes to `size` (height, width), to `(probabilities, features, drift)`, and perhaps `review`.
    Last come any tensors that `task.inner` names, which only a `Predictor` of the ONNX file can ask for.
    `discriminators` maps the features to a tuple that `discriminator_outputs` names. `lineage` is for the card.

    With `input_size` (height, width), every shape is fixed, for one image of that size.

    With `int8`, which holds uint8 `[H, W, 3]` images in a random order, `model.onnx` is quantised. Up to half of
    them calibrate it, the others try it, and a warning says where it does not pay.

    Raises `ExportError`, and changes nothing in `out`, unless both files load and agree with torch.
    """
    if format not in FORMATS:
        raise ExportError(f"There is no export format {format!r}. Choose from {', '.join(FORMATS)}.")
    if int8 is not None and format != "onnx":
        raise ExportError(f"int8 is for the onnx format, not for {format}.")
    if int8 is not None and len(int8) < 2:
        raise ExportError(f"int8 needs at least 2 images, to calibrate on and to try, not {len(int8)}.")
    card, report = Path(out, f"model-card-{format}.md"), None
    with quiet():
        writer = import_module(f"dhd_export.{format}_format")
        files = [Path(out, stem + writer.SUFFIX) for stem in ("model", "discriminators")]
        # One from an earlier export would seem to belong to this model.
        outdated = files.pop() if discriminators is None else None
        with staged(Path(out), [file.name for file in (*files, card)]) as scratch:
            with _blaming(files[0]):
                model = _task_graph(task, classes, size, input_size, metadata, keeps_inner=format == "onnx")
                graphs = [model]
                if discriminators is not None:
                    graphs.append(_discriminator_graph(discriminators, discriminator_outputs, model))
            differences = []
            for graph, file in zip(graphs, files, strict=True):
                with _blaming(file):
                    writer.write(graph, scratch / file.name)
                    differences.append(check_parity(graph, writer.load(scratch / file.name)))
            if int8 is not None:
                with _blaming(files[0]):
                    report = _make_int8(scratch / files[0].name, int8, model)
            text = model_card(files, graphs, differences, lineage, report)
            (scratch / card.name).write_text(text, encoding="utf-8")
    if outdated:
        outdated.unlink(missing_ok=True)
    for caution in report.cautions() if report else ():
        warnings.warn(caution, stacklevel=2)
    return Exported(files, card, differences[0][PROBABILITIES], report)


def _make_int8(path: Path, images: Sequence[np.ndarray], task: Graph) -> Int8Report:
    """Put an int8 graph in the place of the checked one at `path`."""
    from dhd_export.int8 import quantise

    float32 = path.replace(path.with_name("float32.onnx"))
    count = min(_MOST_CALIBRATION_IMAGES, len(images) // 2)
    fitted = Predictor(float32, "cpu", threads=1).fitted
    quantise(float32, path, (fitted(images[index]) for index in range(count)))
    # Its values are judged on real images alone, since the ranges are theirs. Every size must still run.
    Predictor(path, "cpu", threads=1).predict(image.numpy() for probe in task.probes for image in probe)
    trial = (images[index] for index in range(count, len(images)))
    return compare(float32, path, trial, task.probes[0][0].numpy(), count)


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's module, and the exporters on it, can raise anything.
        raise ExportError(f"{file} was not written: {root_cause(error)}") from error


@torch.no_grad()
def _task_graph(
    task: nn.Module,
    classes: Sequence[str],
    size: tuple[int, int],
    input_size: tuple[int, int] | None,
    metadata: Mapping[str, str],
    keeps_inner: bool,
) -> Graph:
    if input_size:
        example, *probes = synthetic_images(4, *input_size).split(1)
    else:
        # The exporters fix any axis whose example has length 1.
        example, probes = synthetic_images(2, size[0] + 5, size[1] + 11), probe_images(*size)
    inner = getattr(task, "inner", ())
    outputs = (*TASK_OUTPUTS, REVIEW)[: len(task(example)) - len(inner)]
    inner = inner if keeps_inner else ()
    return Graph(
        module=OfImages(task, len(outputs) + len(inner)),
        input=IMAGES,
        free_axes={} if input_size else {0: "N", 1: "H", 2: "W"},
        outputs=outputs,
        example=example,
        probes=probes,
        metadata={**metadata, CLASSES_KEY: json.dumps(list(classes))},
        inner=inner,
    )


@torch.no_grad()
def _discriminator_graph(discriminators: nn.Module, outputs: Sequence[str], task: Graph) -> Graph:
    position = TASK_OUTPUTS.index(FEATURES)
    # Features may be a strided view, such as a transformer's class token, and a server's are not.
    example, *probes = (task.module(images)[position].contiguous() for images in (task.example, *task.probes))
    return Graph(
        module=OfFeatures(discriminators, len(outputs)),
        input=FEATURES,
        free_axes={0: "N"} if task.free_axes else {},
        outputs=outputs,
        example=example,
        probes=probes,
        metadata=task.metadata,
    )
