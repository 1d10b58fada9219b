"""Quantise a `model.onnx` with ONNX Runtime's quantiser."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization

from dhd_export.contract import IMAGES
from dhd_export.errors import ExportError

# What lies between convolutions. In float, each would cost a conversion there and back.
_LINKS = {"Add", "AveragePool", "Clip", "Concat", "MaxPool", "Relu"}


def quantise(source: Path, target: Path, images: Iterable[np.ndarray]) -> None:
    """Write `source` with an int8 backbone, whose ranges are those of the uint8 `[H, W, 3]` `images`."""
    nodes = _backbone_nodes(onnx.load(source).graph)
    if not nodes:
        raise ExportError("it has no convolution or transformer layer for int8 to speed up")
    quantization.quantize_static(
        source,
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
            "OpTypesToExcludeOutputQuantization": ["MatMul"],
        },
    )


def _backbone_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The layers that run once for each pixel or token, and the links between the convolutions.

    Those that run once an image stay in float: they take no time, and `drift` magnifies their errors.
    """
    weights = {weight.name for weight in graph.initializer}
    ranks = {value.name: len(value.type.tensor_type.shape.dim) for value in graph.value_info}
    nodes, maps = [], set[str]()
    for node in graph.node:
        layer = node.op_type in ("Conv", "MatMul") and node.input[1] in weights and ranks.get(node.input[0], 0) > 2
        inputs = set(node.input) - weights - {""}
        link = node.op_type in _LINKS and inputs and inputs <= maps
        if layer or link:
            nodes.append(node)
            if node.op_type != "MatMul":
                maps.update(node.output)
    return nodes


class _Reader(quantization.CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self._images = iter(images)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(({IMAGES: image[None]} for image in self._images), None)
