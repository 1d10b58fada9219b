"""Rewrites of an exported transformer's attention that change no value, and save a tenth of its time.

torch's exporter writes attention for text: it adds a mask, and then mends the rows that were wholly masked. An image
has no masked token. The result has only standard ops, as before.
"""

from typing import Any

import numpy as np
from onnxscript import ir, rewriter
from onnxscript.rewriter import pattern


def simplify_attention(model: ir.Model) -> None:
    """In place."""
    rules = [
        # All the layers share one mask, which stays until the last has let go of it.
        pattern.RewriteRule(_openly_masked, _unmasked, _masks_nothing, remove_nodes=False),
        pattern.RewriteRule(_masked, _unmasked, _adds_nothing),
        pattern.RewriteRule(_mended, _unmended),
        pattern.RewriteRule(_keys_turned_as_a_stack, _keys_turned, _has_heads, remove_nodes=False),
    ]
    for rule in rules:
        rewriter.rewrite(model, [rule])


def _openly_masked(op: Any, scores: Any, seen: Any, shape: Any, lowest: Any) -> Any:
    return op.Softmax(op.Add(scores, op.Where(op.Expand(seen, shape), 0.0, lowest)), axis=-1)


def _masks_nothing(_: Any, seen: ir.Value, **__: Any) -> bool:
    constant = ir.convenience.get_const_tensor(seen)
    return constant is not None and bool(np.all(constant.numpy()))


def _masked(op: Any, scores: Any, mask: Any) -> Any:
    """With fixed shapes, the mask has become a constant."""
    return op.Softmax(op.Add(scores, mask), axis=-1)


def _adds_nothing(_: Any, mask: ir.Value, **__: Any) -> bool:
    constant = ir.convenience.get_const_tensor(mask)
    return constant is not None and not constant.numpy().any()


def _unmasked(op: Any, scores: Any, **_: Any) -> Any:
    return op.Softmax(scores, axis=-1)


def _mended(op: Any, queries: Any, keys: Any) -> Any:
    weights = op.Softmax(op.MatMul(queries, keys), axis=-1)
    return op.Where(op.IsNaN(weights), 0.0, weights)


def _unmended(op: Any, queries: Any, keys: Any) -> Any:
    return op.Softmax(op.MatMul(queries, keys), axis=-1)


def _keys_turned_as_a_stack(op: Any, keys: Any, rest: Any, tokens: Any, width: Any, heads: Any) -> Any:
    """The last two axes are swapped in a stack of all the heads, whose shape is computed on every run."""
    stack = op.Reshape(keys, op.Concat(rest, tokens, width, axis=0), _allow_other_attributes=True)
    turned = op.Transpose(stack, perm=[0, 2, 1])
    return op.Reshape(turned, op.Concat(heads, width, tokens, axis=0), _allow_other_attributes=True)


def _has_heads(_: Any, keys: ir.Value, **__: Any) -> bool:
    return keys.shape is not None and len(keys.shape) == 4


def _keys_turned(op: Any, keys: Any, **_: Any) -> Any:
    return op.Transpose(keys, perm=[0, 1, 3, 2])
