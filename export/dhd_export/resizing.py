"""torch's antialiased resize as matrix products, whose weights the graph computes from the input's size.

ONNX has an `antialias` switch for it, but OpenVINO and TensorRT 8 ignore that without a word.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from onnxscript import ir, opset20

# While the exporter records, its ops take Python's numbers and operators, which their annotations do not say.
op: Any = opset20
# So many outputs share one band of inputs. One full matrix would take ten times as long on a large photo.
_BLOCK = 16
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def translations() -> dict[Any, Callable[..., Any]]:
    """For the `custom_translation_table` of torch's exporter."""

    def translation(resample: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        def resize(
            pixels: Any, size: Sequence[int], align_corners: bool, scales_h: Any = None, scales_w: Any = None
        ) -> Any:
            return _resize(pixels, size, resample)

        return resize

    return {
        torch.ops.aten._upsample_bilinear2d_aa.default: translation(partial(_resample, _triangle, 1)),
        torch.ops.aten._upsample_bicubic2d_aa.default: translation(partial(_resample, _cubic, 2)),
    }


def _resize(pixels: Any, size: Sequence[Any], resample: Callable[[Any, Any], Any]) -> Any:
    """[N, C, H, W] to [N, C, *size]: first down the columns, and then along the rows."""
    height, width = (_sides(side) for side in size)
    images, channels = _channels_last(pixels), pixels.shape[1]
    shorter = op.Transpose(resample(op.Reshape(images, _sides(0, 0, -1)), height), perm=[0, 2, 1])
    columns = op.Reshape(shorter, _sides(0, -1, height * channels))
    return op.Reshape(op.Transpose(resample(columns, width), perm=[0, 2, 1]), _sides(0, channels, height, width))


def _channels_last(pixels: Any) -> Any:
    """Images of a free size are read as they came, since turning a large photo round costs more than resizing it."""
    cast = pixels.producer()
    turn: Any = cast.inputs[0].producer() if cast and cast.op_type == "Cast" else None
    is_turned = turn and turn.op_type == "Transpose" and list(turn.attributes["perm"].value) == _TO_CHANNELS_FIRST
    if is_turned and not pixels.shape.is_static():
        return turn.inputs[0]
    return op.Transpose(pixels, perm=_TO_CHANNELS_LAST)


def _resample(kernel: Callable[[Any], Any], radius: int, rows: Any, length: Any) -> Any:
    """[N, given, M] to float [N, length, M].

    Places are whole numbers, in which an input is `2 * length` wide and an output `2 * given`. So they stay exact
    where a runtime computes in 16-bit floats.
    """
    given = op.Shape(rows, start=1, end=2)
    unit = op.Max(given, length) * 2
    outputs = op.Min(_range((length + (_BLOCK - 1)) / _BLOCK * _BLOCK), length - 1)
    centres = op.Reshape((outputs * 2 + 1) * given, _sides(-1, _BLOCK, 1))
    span = op.Min((given * (_BLOCK - 1) + unit * radius) / length + 3, given)
    first = (op.Gather(centres, 0, axis=1) - unit * radius) / (length * 2)
    inputs = op.Max(op.Min(first, given - span), _sides(0)) + _range(span)
    offsets = (op.Unsqueeze(inputs, [1]) * 2 + 1) * length - centres
    weights = kernel(op.Abs(_float(offsets)) / _float(unit))
    blocks = op.MatMul(weights / op.ReduceSum(weights, [2]), _float(op.Gather(rows, inputs, axis=1)))
    return op.Slice(op.Reshape(blocks, _sides(0, -1, op.Shape(rows, start=2))), [0], length, [1])


def _triangle(distance: Any) -> Any:
    return op.Relu(1.0 - distance)


def _cubic(distance: Any) -> Any:
    """Keys's kernel with a = −0.5. Each of its two pieces is 0 where it is clipped."""
    near, far = op.Clip(distance, 0.0, 1.0), op.Clip(distance, 1.0, 2.0)
    return (near * 1.5 - 2.5) * near * near + 1.0 - (far - 1.0) * (far - 2.0) * (far - 2.0) * 0.5


def _sides(*sides: Any) -> Any:
    parts = (op.Constant(value_ints=[side]) if isinstance(side, int) else op.Reshape(side, [1]) for side in sides)
    return op.Concat(*parts, axis=0)


def _range(count: Any) -> Any:
    return op.Range(0, op.Squeeze(count), 1)


def _float(values: Any) -> Any:
    return op.Cast(values, to=ir.DataType.FLOAT)
