"""Rewrites of a graph with fixed shapes that change no value, around what OpenCV 4 refuses or gets wrong."""

from functools import partial
from typing import Any

import numpy as np
from onnxscript import ir, rewriter
from onnxscript.rewriter.pattern import RewriteRule


def suit_opencv(model: ir.Model) -> None:
    """In place."""
    rules = [
        # It holds every tensor as floats, and has no logic.
        RewriteRule(lambda op, first, second: op.And(first, second), partial(_more_than, 1.5)),
        RewriteRule(lambda op, first, second: op.Or(first, second), partial(_more_than, 0.5)),
        RewriteRule(lambda op, truth, yes, no: op.Where(truth, yes, no), _weighted_sum, _is_constant),
        # It leaves a result of one axis unwritten.
        RewriteRule(lambda op, x, axis: op.ArgMax(x, axis=axis, keepdims=0, select_last_index=0), _kept_argmax),
        # It takes any product with a hard sigmoid for a hard swish, such as a MobileNet's gates.
        RewriteRule(lambda op, x, alpha, beta: op.HardSigmoid(x, alpha=alpha, beta=beta), _clipped_line),
    ]
    rewriter.rewrite(model, rules)
    ir.passes.common.LiftConstantsToInitializersPass(size_limit=0)(model)
    _unshare_vectors(model.graph)


def _unshare_vectors(graph: ir.Graph) -> None:
    """It counts a constant twice if layers of two kinds read it, and the exporter merges equal ones."""
    for vector in [one for one in graph.initializers.values() if one.shape is not None and len(one.shape) == 1]:
        for number, (node, place) in enumerate(list(vector.uses())[1:]):
            values = ir.tensor(vector.const_value.numpy())  # type: ignore[union-attr]
            graph.register_initializer(copy := ir.val(f"{vector.name}_copy_{number}", const_value=values))
            node.replace_input_with(place, copy)


def _floats(op: Any, values: Any) -> Any:
    return op.Constant(value=ir.tensor(np.array(values, np.float32)))


def _more_than(limit: float, op: Any, first: Any, second: Any) -> Any:
    return op.Greater(op.Add(*(op.Cast(one, to=ir.DataType.FLOAT) for one in (first, second))), _floats(op, limit))


def _is_constant(_: Any, truth: ir.Value, yes: ir.Value, **__: Any) -> bool:
    return truth.const_value is not None and yes.dtype == ir.DataType.FLOAT


def _weighted_sum(op: Any, truth: Any, yes: Any, no: Any) -> Any:
    chosen = truth.const_value.numpy()
    return op.Add(op.Mul(yes, _floats(op, chosen)), op.Mul(no, _floats(op, ~chosen)))


def _kept_argmax(op: Any, x: Any, axis: ir.Attr) -> Any:
    return op.Squeeze(op.ArgMax(x, axis=axis.value), op.Constant(value=ir.tensor(np.array([axis.value]))))


def _clipped_line(op: Any, x: Any, alpha: ir.Attr, beta: ir.Attr) -> Any:
    line = op.Add(op.Mul(x, _floats(op, alpha.value)), _floats(op, beta.value))
    return op.Clip(line, _floats(op, 0), _floats(op, 1))
