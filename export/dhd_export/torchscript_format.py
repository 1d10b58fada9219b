"""TorchScript, by tracing."""

import io
import shutil
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from dhd_export.graph import Graph, refuse_custom_ops

SUFFIX = ".pt"


def write(graph: Graph, path: Path) -> None:
    """Write the traced module, with the metadata as extra files."""
    traced = torch.jit.trace(graph.module, (graph.example,), check_trace=False)
    refuse_custom_ops(_operators(traced.inlined_graph))
    saved = io.BytesIO()
    torch.jit.save(traced, saved, _extra_files=dict(graph.metadata))
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(path, "w") as target:
        for record in source.infolist():
            # Debug records hold stack traces, and torch has no switch that leaves them out.
            if not record.filename.endswith(".debug_pkl"):
                with source.open(record) as reader, target.open(record.filename, "w") as writer:
                    shutil.copyfileobj(reader, writer)


def load(path: Path) -> Callable[[torch.Tensor], Sequence[torch.Tensor]]:
    """The file as a function."""
    return torch.jit.load(path)


def _operators(block: Any) -> Iterator[str]:
    for node in block.nodes():
        yield node.kind()
        for inner in node.blocks():
            yield from _operators(inner)
