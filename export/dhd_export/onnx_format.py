"""ONNX, through torch's dynamo exporter."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from onnxscript import ir, optimizer

from dhd_export.attention import simplify_attention
from dhd_export.contract import INNER_KEY
from dhd_export.graph import Graph
from dhd_export.opencv import suit_opencv
from dhd_export.resizing import translations
from dhd_export.sessions import open_session

SUFFIX = ".onnx"
OPSET = 20
# The oldest that has that opset. ONNX Runtime 1.17 refuses a later one for its number alone.
IR_VERSION = 9
_MOST_FOLDED = 2**24


def write(graph: Graph, path: Path) -> None:
    """Write one self-contained file."""
    program = torch.onnx.export(
        graph.module,
        (graph.example,),
        input_names=[graph.input],
        output_names=[*graph.outputs, *graph.inner],
        dynamic_shapes=(dict(graph.free_axes),),
        opset_version=OPSET,
        dynamo=True,
        custom_translation_table=translations(),
        verbose=False,
    )
    assert program is not None
    # The exporter leaves large constants to the runtime, such as a transformer's resized position embeddings.
    optimizer.optimize_ir(program.model, output_size_limit=_MOST_FOLDED, should_fold=lambda _: True)
    simplify_attention(program.model)
    if not graph.free_axes:
        suit_opencv(program.model)
    program.model.ir_version = IR_VERSION
    # Every node carries the stack trace that made it.
    ir.passes.common.ClearMetadataAndDocStringPass()(program.model)
    program.model.metadata_props.update(graph.metadata)
    if graph.inner:
        # They keep their names. As outputs they would break every program that unpacks `session.run(None, ...)`.
        for _ in graph.inner:
            program.model.graph.outputs.pop()
        program.model.metadata_props[INNER_KEY] = json.dumps(list(graph.inner))
    # Unlike `program.save`, this fails on weights over 2 GB instead of moving them to a second file.
    path.write_bytes(program.model_proto.SerializeToString())


def load(path: Path) -> Callable[[torch.Tensor], Sequence[torch.Tensor]]:
    """The file as a function, run by ONNX Runtime."""
    session = open_session(path, "cpu", torch.get_num_threads())
    name = session.get_inputs()[0].name
    return lambda batch: [torch.from_numpy(output) for output in session.run(None, {name: batch.numpy()})]
