import json
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

pytestmark = pytest.mark.slow


def noise(*shape):
    return np.random.default_rng(shape).integers(0, 256, (*shape, 3), dtype=np.uint8)


def bare_onnx(path):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch.numpy()})


@pytest.fixture(scope="module", params=["onnx", "torchscript", "pt2"])
def loaded(request, exports):
    loaders = {
        "onnx": bare_onnx,
        "torchscript": torch.jit.load,
        "pt2": lambda p: torch.export.load(p).module(),
    }
    return [loaders[request.param](file) for file in exports[request.param].files]


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(shape=st.tuples(st.integers(1, 4), st.integers(1, 70), st.integers(1, 70)))
@example(shape=(1, 1, 1))
@example(shape=(1, 12, 16))
@example(shape=(2, 12, 50))
def test_every_format_matches_torch_at_any_size(loaded, modules, shape):
    task, discriminators = modules()
    images = torch.tensor(noise(*shape))
    with torch.no_grad():
        outputs = task(images)
        expected = [*outputs, *discriminators(outputs[1])]
        actual = [*loaded[0](images), *loaded[1](outputs[1])]
    for ours, theirs in zip(expected, actual, strict=True):
        np.testing.assert_allclose(theirs, ours, atol=1e-5)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_onnx_exports_in_silence_and_resizes_as_pillow_does(modules, export, exports, tmp_path, capfd, mode):
    exported = exports["onnx"] if mode == "bicubic" else export(modules(mode), tmp_path, "onnx")
    assert capfd.readouterr() == ("", "")
    run = bare_onnx(exported.files[0])
    for height, width in [(5, 7), (90, 41), (5, 70), (12, 16)]:
        images = noise(1, height, width)
        red = Image.fromarray(images[0, ..., 0].astype(np.float32))
        expected = red.resize((16, 12), Image.Resampling[mode.upper()])
        actual = run(torch.tensor(images))[1][0, 48:].reshape(3, 12, 16)[0] * 255
        np.testing.assert_allclose(actual, expected, atol=1e-2)


def test_file_names(exports):
    for format, suffix in [("onnx", "onnx"), ("torchscript", "pt"), ("pt2", "pt2")]:
        assert [file.name for file in exports[format].files] == [
            f"model.{suffix}",
            f"discriminators.{suffix}",
        ]
        assert exports[format].difference < 1e-5
    assert len(list(exports["onnx"].files[0].parent.iterdir())) == 9


def test_the_onnx_contract(exports):
    model, discriminators = map(onnx.load, exports["onnx"].files)
    (images,) = model.graph.input
    assert (images.name, images.type.tensor_type.elem_type) == ("images", onnx.TensorProto.UINT8)
    assert [axis.dim_param or axis.dim_value for axis in images.type.tensor_type.shape.dim] == [*"NHW", 3]
    assert [value.name for value in model.graph.output] == ["probabilities", "features", "drift"]
    assert [value.name for value in discriminators.graph.input] == ["features"]
    assert [value.name for value in discriminators.graph.output] == ["source_logits", "target_logits"]
    for proto in (model, discriminators):
        onnx.checker.check_model(proto)
        assert proto.ir_version == 9
        assert "Resize" not in {node.op_type for node in proto.graph.node}
        assert [(opset.domain, opset.version) for opset in proto.opset_import] == [("", 20)]


def test_no_file_holds_a_path(exports):
    for file in (file for exported in exports.values() for file in exported.files):
        content = file.read_bytes()
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        for path in (Path(__file__).parents[2], Path(torch.__file__).parent, file.parent):
            assert str(path).encode() not in content, file.name
        # TorchScript names a record after each class's module, but no line of a stack trace is left.
        assert not re.search(rb'conftest\.py(", line |[(:])\d', content), file.name


def test_torch_files_load_with_their_metadata_and_none_of_our_code(exports):
    code = """
import json, sys, torch
sys.modules.update(dhd=None, dhd_export=None, dhd_kernels=None)
scripted, exported = ({"classes": "", "method": ""} for _ in range(2))
images = torch.zeros(1, 3, 2, 3, dtype=torch.uint8)
assert type(torch.jit.load(sys.argv[1], _extra_files=scripted)(images)) is tuple
assert type(torch.export.load(sys.argv[2], extra_files=exported).module()(images)) is tuple
print(json.dumps([json.loads(scripted["classes"]), json.loads(exported["classes"]), exported["method"]]))
"""
    files = [exports[format].files[0] for format in ("torchscript", "pt2")]
    result = subprocess.run([sys.executable, "-c", code, *files], check=True, stdout=subprocess.PIPE)
    assert json.loads(result.stdout) == [["cat", "dog", "猫"], ["cat", "dog", "猫"], "none"]
