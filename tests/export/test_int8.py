from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from dhd_export import ExportError, Int8Report, Predictor
from dhd_export.int8 import _widen_colour_constants

pytestmark = pytest.mark.slow

PAYS = Int8Report(64, 192, 0.99, 0.05, 0.001, 400, 100, 3.0, 1.0)


def noise(count):
    return list(np.random.default_rng(0).integers(0, 256, (count, 12, 16, 3), dtype=np.uint8))


@pytest.fixture(scope="module")
def quantised(modules, export, tmp_path_factory):
    with pytest.warns(UserWarning, match="int8") as cautions:
        exported = export(modules(), tmp_path_factory.mktemp("int8"), "onnx", int8=noise(40))
    return exported, [str(caution.message) for caution in cautions]


def test_the_report_is_what_the_two_files_give_on_the_images_that_did_not_calibrate(quantised, exports):
    report, files = quantised[0].int8, [exports["onnx"].files[0], quantised[0].files[0]]
    exact, rounded = (Predictor(file, "cpu").predict(noise(40)[20:]) for file in files)
    assert (report.calibration_images, report.trial_images) == (20, 20)
    assert report.agreement == np.mean(exact.probabilities.argmax(1) == rounded.probabilities.argmax(1))
    assert 1e-5 < report.difference < 0.01
    assert report.difference == pytest.approx(np.abs(exact.probabilities - rounded.probabilities).max(), rel=0.01)
    assert report.drift_shift == pytest.approx(rounded.drift.mean() - exact.drift.mean(), abs=1e-6)
    assert [report.float32_bytes, report.int8_bytes] == [file.stat().st_size for file in files]


def test_the_file_keeps_the_contract_and_holds_int8_weights(quantised, exports):
    file = quantised[0].files[0]
    assert {path.name for path in file.parent.iterdir()} == {"model.onnx", "discriminators.onnx", "model-card-onnx.md"}
    assert Predictor(file).metadata.items() >= Predictor(exports["onnx"].files[0]).metadata.items()
    model = onnx.load(file)
    onnx.checker.check_model(model)
    assert {node.domain for node in model.graph.node} == {""}
    kernels = [weight.data_type for weight in model.graph.initializer if weight.dims == [4, 3, 3, 3]]
    assert kernels == [onnx.TensorProto.INT8]
    assert str(file.parent).encode() not in file.read_bytes()


def test_a_filters_rounding_errors_cancel(quantised, exports):
    graphs = [onnx.load(exported.files[0]).graph for exported in (exports["onnx"], quantised[0])]
    exact, weights = ({one.name: onnx.numpy_helper.to_array(one) for one in graph.initializer} for graph in graphs)
    (name,) = (name for name, weight in exact.items() if weight.shape == (4, 3, 3, 3))
    errors = exact[name] / weights[f"{name}_scale"][:, None, None, None] - weights[f"{name}_quantized"]
    assert np.abs(errors.sum((1, 2, 3))).max() <= 0.5 < np.abs(errors).max() < 1


@pytest.mark.parametrize(("width", "stored"), [("5", 5), ("W", 1)])
def test_widening_the_colour_constants_changes_no_value(width, stored):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 20]>
        normalise (float[N, 3, 2, {width}] pixels) => (float[N, 3, 2, {width}] result)
        <float[3, 1, 1] colours = {{1, 2, 3}}>
        {{ scaled = Mul(pixels, colours) shifted = Add(scaled, colours) result = Identity(shifted) }}
    """)
    model, pixels = onnx.shape_inference.infer_shapes(model), np.arange(30, dtype=np.float32).reshape(1, 3, 2, 5)
    _widen_colour_constants(model.graph)
    assert {tuple(weight.dims) for weight in model.graph.initializer} == {(3, 1, stored)}
    (result,) = ReferenceEvaluator(model).run(None, {"pixels": pixels})
    np.testing.assert_array_equal(result, (pixels + 1) * np.array([1, 2, 3])[:, None, None])


def test_the_cautions_are_warned_of_and_written_on_the_card(quantised):
    exported, cautions = quantised
    assert any("only 20 images" in caution for caution in cautions)
    assert all(line in exported.card.read_text(encoding="utf-8") for line in [*cautions, *exported.int8.summary()])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"int8_ms": 2.9}, "does not pay"),
        ({"agreement": 0.9}, "changes 10.0% of the labels"),
        ({"drift_shift": -0.1}, "drift by -0.100"),
        ({"trial_images": 5}, "only 5 images"),
    ],
)
def test_each_reason_against_int8_has_its_caution(change, words):
    assert PAYS.cautions() == []
    (caution,) = replace(PAYS, **change).cautions()
    assert words in caution


@pytest.mark.parametrize(("format", "count", "words"), [("pt2", 9, "for the onnx format"), ("onnx", 1, "at least 2")])
def test_mistakes_write_nothing(modules, export, tmp_path, format, count, words):
    with pytest.raises(ExportError, match=words):
        export(modules(), tmp_path / "out", format, int8=noise(count))
    assert not (tmp_path / "out").exists()
