"""Write a task model and its discriminators, and check them against torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import torch
from torch import nn

from dhd_export.contract import CLASSES_KEY, FEATURES, IMAGES, PROBABILITIES, TASK_OUTPUTS
from dhd_export.errors import ExportError, root_cause
from dhd_export.graph import Graph, OfFeatures, OfImages
from dhd_export.parity import check_parity, probe_images, synthetic_images
from dhd_export.quiet import quiet
from dhd_export.staging import staged

# Each has a module `<format>_format` with `SUFFIX`, `write` and `load`.
FORMATS = ("onnx", "torchscript", "pt2")


@dataclass(frozen=True)
class Exported:
    """The files written, the task model first, and the largest measured difference in probability."""

    files: list[Path]
    difference: float


def export(
    task: nn.Module,
    discriminators: nn.Module,
    out: Path,
    *,
    format: str = "onnx",
    classes: Sequence[str],
    size: tuple[int, int],
    discriminator_outputs: Sequence[str],
    metadata: Mapping[str, str] = {},
) -> Exported:
    """Write `model` and `discriminators` into the folder `out`, as `onnx`, `torchscript` or `pt2`.

    Both modules are float32, on the CPU and in eval mode. `task` maps uint8 `[N, H, W, 3]` images of any
    size, which it resizes to `size` (height, width), to `(probabilities, features, drift)`.
    `discriminators` maps the features to a tuple that `discriminator_outputs` names.

    Raises `ExportError`, and changes nothing in `out`, unless both files load and agree with torch.
    """
    if format not in FORMATS:
        raise ExportError(f"There is no export format {format!r}. Choose from {', '.join(FORMATS)}.")
    with quiet():
        writer = import_module(f"dhd_export.{format}_format")
        files = [Path(out, stem + writer.SUFFIX) for stem in ("model", "discriminators")]
        with staged(Path(out), [file.name for file in files]) as scratch:
            with _blaming(files[0]):
                model = _task_graph(task, classes, size, metadata)
                graphs = [model, _discriminator_graph(discriminators, discriminator_outputs, model)]
            differences = []
            for graph, file in zip(graphs, files, strict=True):
                with _blaming(file):
                    writer.write(graph, scratch / file.name)
                    differences.append(check_parity(graph, writer.load(scratch / file.name)))
    return Exported(files, differences[0][PROBABILITIES])


@contextmanager
def _blaming(file: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # A user's module, and the exporters on it, can raise anything.
        raise ExportError(f"{file} was not written: {root_cause(error)}") from error


def _task_graph(task: nn.Module, classes: Sequence[str], size: tuple[int, int], metadata: Mapping[str, str]) -> Graph:
    height, width = size
    return Graph(
        module=OfImages(task),
        input=IMAGES,
        free_axes={0: "N", 1: "H", 2: "W"},
        outputs=TASK_OUTPUTS,
        # The exporters fix any axis whose example has length 1.
        example=synthetic_images(2, height + 5, width + 11),
        probes=probe_images(height, width),
        metadata={**metadata, CLASSES_KEY: json.dumps(list(classes))},
    )


@torch.no_grad()
def _discriminator_graph(discriminators: nn.Module, outputs: Sequence[str], task: Graph) -> Graph:
    position = TASK_OUTPUTS.index(FEATURES)
    # Features may be a strided view, such as a transformer's class token, and a server's are not.
    example, *probes = (task.module(images)[position].contiguous() for images in (task.example, *task.probes))
    return Graph(
        module=OfFeatures(discriminators),
        input=FEATURES,
        free_axes={0: "N"},
        outputs=outputs,
        example=example,
        probes=probes,
        metadata=task.metadata,
    )
