"""The rewrites of a transformer's graph, on small graphs in the shape that torch's exporter gives."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxscript import ir

from benchmarks.serving import elsewhere
from dhd_export.attention import simplify_attention
from dhd_export.int8 import quantise
from dhd_export.opencv import suit_opencv
from dhd_export.token_layers import fuse_token_layers

RANDOM = np.random.default_rng(0)
TOKENS = RANDOM.normal(size=(2, 3, 8)).astype(np.float32)


def parsed(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 20]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    return onnx.shape_inference.infer_shapes(model)


def run(model, images):
    session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
    return session.run(None, {"images": images})[0]


def ops_after(rewrite, model, images):
    """It must also change no value."""
    changed = ir.from_proto(model)
    rewrite(changed)
    np.testing.assert_allclose(run(ir.to_proto(changed), images), run(model, images), atol=1e-5)
    return Counter(node.op_type for node in changed.graph)


@pytest.mark.parametrize(("seen", "masks"), [([True, True, True], 0), ([True, False, True], 2)])
def test_attention_loses_its_mask_only_if_that_hides_nothing(seen, masks):
    text = """
        attention (float[N, 2, 3, 4] images) => (float[N, 2, 3, 3] result)
        <float zero = {0}, float lowest = {-3e38}, int64[1] rest = {-1}, int64[4] square = {1, 1, 3, 3}>
        {
            heads = Shape<end = 2>(images) tokens = Shape<start = 2, end = 3>(images) width = Shape<start = 3>(images)
            flat = Concat<axis = 0>(rest, tokens, width) full = Concat<axis = 0>(heads, width, tokens)
            stack = Reshape(images, flat) turned = Transpose<perm = [0, 2, 1]>(stack) keys = Reshape(turned, full)
            wide = Expand(seen, square) mask = Where(wide, zero, lowest)
            scores = MatMul(images, keys) masked = Add(scores, mask) weights = Softmax<axis = -1>(masked)
            lost = IsNaN(weights) result = Where(lost, zero, weights)
        }"""
    ops = ops_after(simplify_attention, parsed(text, seen=np.array(seen)), TOKENS.reshape(2, 2, 3, 4))
    assert (ops["Where"], ops["Reshape"]) == (masks, 0)


@pytest.mark.parametrize(("lowest", "masks"), [(0, 0), (-1e9, 1)])
def test_a_constant_mask_goes_only_if_it_adds_nothing(lowest, masks):
    text = """
        attention (float[2, 3, 8] images) => (float[2, 3, 8] result)
        { masked = Add(images, mask) result = Softmax<axis = -1>(masked) }"""
    assert ops_after(simplify_attention, parsed(text, mask=np.float32([0] * 7 + [lowest])), TOKENS)["Add"] == masks


@pytest.mark.parametrize("gate", ["HardSigmoid<alpha = 0.3, beta = 0.5>", "Sigmoid"])
def test_opencv_computes_a_gate(gate, tmp_path):
    text = f"""
        gated (float[1, 2, 3, 8] images) => (float[1, 2, 3, 8] result)
        {{ maps = Relu(images) means = GlobalAveragePool(images) gates = {gate}(means) result = Mul(maps, gates) }}"""
    suit_opencv(changed := ir.from_proto(model := parsed(text)))
    ir.save(changed, tmp_path / "gated.onnx")
    found = elsewhere.opencv(tmp_path / "gated.onnx")[1](9 * TOKENS[None])["result"]
    np.testing.assert_allclose(found, run(model, 9 * TOKENS[None]), atol=1e-5)


@pytest.fixture
def layers():
    text = """
        layers (float[N, 1, 3, 8] images) => (float[N, 1, 3, 8] result)
        {
            first = MatMul(images, weights) shifted = Add(first, bias) scaled = Mul(shifted, gain)
            second = MatMul(images, weights) other = Add(second, gain) result = Add(scaled, other)
        }"""
    shapes = {"weights": (8, 8), "bias": 8, "gain": 8}
    return parsed(text, **{name: RANDOM.normal(size=shape).astype(np.float32) for name, shape in shapes.items()})


def test_a_layer_over_tokens_becomes_one_gemm_with_its_bias_and_gain(layers):
    ops = ops_after(fuse_token_layers, layers, TOKENS[:, None])
    assert (ops["Gemm"], ops["Add"], ops["Mul"], ops["MatMul"]) == (2, 1, 0, 0)


def test_those_gemms_are_quantised(layers, tmp_path):
    onnx.save(layers, tmp_path / "exact.onnx")
    quantise(tmp_path / "exact.onnx", tmp_path / "int8.onnx", TOKENS[:1, None])
    rounded = onnx.load(tmp_path / "int8.onnx")
    assert [one.data_type for one in rounded.graph.initializer if one.dims == [8, 8]] == [onnx.TensorProto.INT8] * 2
    exact = run(layers, TOKENS[:1, None])
    assert np.linalg.norm(run(rounded, TOKENS[:1, None]) - exact) < 0.03 * np.linalg.norm(exact)
