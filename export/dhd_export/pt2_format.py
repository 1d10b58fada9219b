"""`.pt2`, the archive of `torch.export`."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from dhd_export.graph import Graph, refuse_custom_ops

SUFFIX = ".pt2"
_DEBUG_RECORDS = ("stack_trace", "from_node", "nn_module_stack", "source_fn_stack")


def write(graph: Graph, path: Path) -> None:
    """Write the exported program, with the metadata as extra files."""
    free = dict.fromkeys(graph.free_axes, torch.export.Dim.DYNAMIC)
    program = torch.export.export(graph.module, (graph.example,), dynamic_shapes=(free,))
    parts = [part for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    nodes = [node for part in parts for node in part.graph.nodes]
    refuse_custom_ops(node.target.name() for node in nodes if isinstance(node.target, torch._ops.OpOverload))
    for node in nodes:
        for key in _DEBUG_RECORDS:
            node.meta.pop(key, None)
    # torch aborts the whole process when a write of its own fails.
    saved = io.BytesIO()
    torch.export.save(program, saved, extra_files=dict(graph.metadata))
    path.write_bytes(saved.getbuffer())


def load(path: Path) -> Callable[[torch.Tensor], Sequence[torch.Tensor]]:
    """The file as a function."""
    return torch.export.load(path).module()
