"""Rewrites that make each linear layer over tokens one Gemm, which int8 then runs with its bias in one pass."""

from collections.abc import Iterator
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from onnxscript import ir, rewriter
from onnxscript.rewriter import pattern

# The names of such a layer's weights end in this.
GEMM_WEIGHTS = "_over_tokens"


def fuse_token_layers(model: ir.Model) -> None:
    """In place. A gain for each channel that follows a layer, as in LayerScale, goes into its weights."""
    gemm = partial(_gemm, count())
    for layer in (_scaled_layer, _layer):
        rewriter.rewrite(model, [pattern.RewriteRule(layer, gemm, _is_over_tokens)])
    # Queries, keys and values then share one quantised input.
    ir.passes.common.CommonSubexpressionEliminationPass()(model)


def _layer(op: Any, tokens: Any, weights: Any, bias: Any) -> Any:
    return op.Add(op.MatMul(tokens, weights), bias)


def _scaled_layer(op: Any, tokens: Any, weights: Any, bias: Any, gain: Any) -> Any:
    return op.Mul(_layer(op, tokens, weights, bias), gain)


def _is_over_tokens(_: Any, tokens: ir.Value, weights: ir.Value, **vectors: ir.Value) -> bool:
    if any(value.const_value is None or value.shape is None for value in (weights, *vectors.values())):
        return False
    shape, matrix = list(tokens.shape or ()), list(weights.shape or ())
    is_layer = len(matrix) == 2 and all(list(vector.shape or ()) == matrix[1:] for vector in vectors.values())
    return is_layer and len(shape) > 2 and all(isinstance(side, int) for side in shape[1:])


def _gemm(numbers: Iterator[int], op: Any, tokens: Any, weights: Any, bias: Any, gain: Any = None) -> Any:
    factor = 1 if gain is None else gain.const_value.numpy()
    name, (inputs, outputs) = f"layer_{next(numbers)}", weights.shape
    matrix = op.initializer(ir.tensor(weights.const_value.numpy() * factor), name=name + GEMM_WEIGHTS)
    shifts = op.initializer(ir.tensor(bias.const_value.numpy() * factor), name=f"{name}_bias")
    flat, full = (
        op.Constant(value=ir.tensor(np.array(sides))) for sides in ([-1, inputs], [-1, *tokens.shape[1:-1], outputs])
    )
    return op.Reshape(op.Gemm(op.Reshape(tokens, flat), matrix, shifts), full)
