"""Quantise a `model.onnx` with ONNX Runtime's quantiser."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization
from onnxscript import ir

from dhd_export.contract import IMAGES
from dhd_export.errors import ExportError
from dhd_export.rounding import balanced_round
from dhd_export.token_layers import GEMM_WEIGHTS, fuse_token_layers

# What lies between convolutions. In float, each would cost a conversion there and back.
_LINKS = {"Add", "AveragePool", "Clip", "Concat", "MaxPool", "Relu"}


def quantise(source: Path, target: Path, images: Iterable[np.ndarray]) -> None:
    """Write `source` with an int8 backbone, whose ranges are those of the uint8 `[H, W, 3]` `images`."""
    fused = ir.load(source)
    fuse_token_layers(fused)
    ir.save(fused, target)
    exact = onnx.load(target).graph
    nodes = _backbone_nodes(exact)
    if not nodes:
        raise ExportError("it has no convolution or transformer layer for int8 to speed up")
    quantization.quantize_static(
        target,
        target,
        _Reader(images),
        nodes_to_quantize=[node.name for node in nodes],
        op_types_to_quantize=sorted({node.op_type for node in nodes}),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        # Weights of 7 bits, since a CPU without VNNI saturates on 8. The file may be served on any.
        reduce_range=True,
        extra_options={
            # The mean of the images' ranges, so that one odd image does not coarsen the steps for all.
            "CalibMovingAverage": True,
            "OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"],
        },
    )
    model = onnx.load(target)
    _round_kernels_again(exact, model.graph)
    _widen_colour_constants(model.graph)
    onnx.save(model, target)


def _backbone_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The layers that run once for each pixel or token, and the links between the convolutions.

    Those that run once an image stay in float: they take no time, and `drift` magnifies their errors.
    """
    weights = {weight.name for weight in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    nodes, maps = [], set[str]()
    for node in graph.node:
        layer = node.op_type in ("Conv", "MatMul") and node.input[1] in weights and ranks.get(node.input[0], 0) > 2
        layer |= node.op_type == "Gemm" and node.input[1].endswith(GEMM_WEIGHTS)
        inputs = set(node.input) - weights - {""}
        link = node.op_type in _LINKS and inputs and inputs <= maps
        if layer or link:
            nodes.append(node)
            if node.op_type not in ("Gemm", "MatMul"):
                maps.update(node.output)
    return nodes


def _round_kernels_again(exact: onnx.GraphProto, graph: onnx.GraphProto) -> None:
    """Keep the quantiser's steps for each convolution, but not its rounding, which was most of the error."""
    weights = {weight.name: weight for weight in (*exact.initializer, *graph.initializer)}
    originals = {node.name: node.input[1] for node in exact.node if node.op_type == "Conv"}
    restorers = {node.output[0]: node for node in graph.node if node.op_type == "DequantizeLinear"}
    for node in graph.node:
        if node.op_type == "Conv" and node.input[1] in restorers and originals[node.name] in weights:
            names = originals[node.name], *restorers[node.input[1]].input[:2]
            kernels, nearest, scales = (numpy_helper.to_array(weights[name]) for name in names)
            steps = kernels.reshape(*kernels.shape[:2], -1) / scales.reshape(-1, 1, 1)
            rounded = balanced_round(steps, int(np.abs(nearest).max())).reshape(nearest.shape).astype(nearest.dtype)
            weights[names[1]].CopyFrom(numpy_helper.from_array(rounded, names[1]))


def _widen_colour_constants(graph: onnx.GraphProto) -> None:
    """Repeat the three means and scales along a row of pixels.

    int8 runs channels last, where ONNX Runtime would otherwise normalise three numbers at a time.
    """
    # A free width reads as 0.
    widths = {
        value.name: axis.dim_value for value in graph.value_info for axis in value.type.tensor_type.shape.dim[-1:]
    }
    colours = {weight.name: weight for weight in graph.initializer if weight.dims == [3, 1, 1]}
    for node in graph.node:
        if node.op_type in ("Mul", "Add") and node.input[1] in colours and (width := widths.get(node.output[0])):
            row = numpy_helper.to_array(colours[node.input[1]]).repeat(width, 2)
            node.input[1] = f"{node.output[0]}_row"
            graph.initializer.append(numpy_helper.from_array(row, node.input[1]))
    used = {name for node in graph.node for name in node.input}
    for name in colours.keys() - used:
        graph.initializer.remove(colours[name])


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self._images = iter(images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({IMAGES: image[None]} for image in self._images), None)
