"""The model card: a short Markdown page that travels with an export."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import torch

from dhd_export.contract import CLASSES_KEY, DRIFT, FEATURES, FITTING_KEY, IMAGES, PROBABILITIES, REVIEW
from dhd_export.fitting import Fitting
from dhd_export.graph import Graph
from dhd_export.int8_report import Int8Report

_MEANINGS = {
    IMAGES: "RGB from 0 to 255. The graph normalises.",
    PROBABILITIES: "One column a class, in the order below",
    FEATURES: "What the classifier and the discriminators see",
    DRIFT: "From 0 to 1: the share of familiar images that look more familiar",
    REVIEW: "True where the model does not answer, and a person should",
    "source_logits": "The frozen head that has seen all the source data",
    "target_logits": "The head that the last adaptation trained",
    "ensemble_logits": "The target head, plus the source head at that adaptation's weight",
    "dann_source_logits": "A scalar head on the features, high for the source",
    "cdan_source_logits": "A scalar head on the features and the prediction, high for the source",
}


def model_card(
    files: Sequence[Path],
    graphs: Sequence[Graph],
    differences: Sequence[Mapping[str, float]],
    lineage: Sequence[str],
    int8: Int8Report | None,
) -> str:
    """The page for the task model and the discriminators, with each output's difference from torch."""
    metadata = dict(graphs[0].metadata)
    classes = json.loads(metadata.pop(CLASSES_KEY))
    blocks = ["# Model card"]
    for file, graph, measured in zip(files, graphs, differences, strict=True):
        blocks += [f"## `{file.name}`", "\n".join(_table(graph, measured))]
    blocks.append("The differences are the largest in float32, on synthetic images.")
    if files[0].suffix == ".onnx":
        blocks.append("In OpenVINO, set `INFERENCE_PRECISION_HINT` to `f32`. Its default may be bf16 or fp16.")
    steps = ["Decode the image to 8-bit RGB, upright as its EXIF tag says."]
    if FITTING_KEY in metadata:
        steps += Fitting(**json.loads(metadata[FITTING_KEY])).steps()
    else:
        steps.append("Pass it at its own size. The graph scales it to the network's.")
    blocks += ["## Preprocessing", "\n".join(f"{number}. {step}" for number, step in enumerate(steps, start=1))]
    if int8:
        blocks += ["## int8", "\n".join(f"- {line}" for line in (*int8.summary(), *int8.cautions()))]
    blocks += ["## Classes", _verbatim(f"{index}: {name}" for index, name in enumerate(classes))]
    if lineage:
        blocks += ["## Lineage", _verbatim(lineage)]
    if metadata:
        blocks += [f"## Metadata beside `{CLASSES_KEY}`", _verbatim(map(_entry, metadata.items()))]
    return "\n\n".join(blocks) + "\n"


@torch.no_grad()
def _table(graph: Graph, differences: Mapping[str, float]) -> Iterator[str]:
    yield "| Name | | Type and shape | Meaning | Difference from torch |"
    yield "|---|---|---|---|---|"
    yield f"| `{graph.input}` | input | {_kind(graph.example, graph.free_axes)} | {_MEANINGS[graph.input]} | |"
    for name, output in zip(graph.outputs, graph.module(graph.example), strict=False):
        kind = _kind(output, {0: "N"} if graph.free_axes else {})
        yield f"| `{name}` | output | {kind} | {_MEANINGS.get(name, '')} | {differences[name]:.1e} |"


def _entry(item: tuple[str, str]) -> str:
    key, value = item
    # Those are tables of numbers, which no person reads.
    return f"{key}: {len(value):,} characters of JSON" if key in (DRIFT, "learnt_from") else f"{key}: {value}"


def _kind(tensor: torch.Tensor, free_axes: Mapping[int, str]) -> str:
    shape = ", ".join(free_axes.get(axis, str(length)) for axis, length in enumerate(tensor.shape))
    return f"{str(tensor.dtype).removeprefix('torch.')} `[{shape}]`"


def _verbatim(lines: Iterable[str]) -> str:
    """An indented block, in which a user's names stay text. A line break inside a name would end it."""
    escaped = ("".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in line) for line in lines)
    return "\n".join(f"    {line}" for line in escaped)
