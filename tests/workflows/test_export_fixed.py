"""`--input-size`, in the runtimes that need fixed shapes, and what an int8 file may say of its rule."""

import numpy as np
import onnx
import pytest
from PIL import Image

import dhd
from benchmarks.serving import elsewhere
from dhd.model.onnx_model import OnnxModel

pytestmark = pytest.mark.slow

CAMERA = (40, 52)


def resized(images, height, width):
    return [np.array(Image.fromarray(one).convert("RGB").resize((width, height), Image.BILINEAR)) for one in images]


@pytest.fixture(scope="module")
def images(printed, handwritten):
    return [*printed[0][:15], *handwritten[0][:25]]


@pytest.fixture(scope="module")
def calibrated(model, handwritten):
    return dhd.calibrate(model, handwritten, error=0.3, recall={"1": 0.9}, device="cpu")


@pytest.fixture(scope="module")
def exports(calibrated, frozen_model, tmp_path_factory):
    cases = {"own size": (calibrated, (16, 16)), "camera": (frozen_model, CAMERA)}
    return {
        name: (model, size, dhd.export(model, tmp_path_factory.mktemp("fixed"), input_size="{}x{}".format(*size)))
        for name, (model, size) in cases.items()
    }


@pytest.mark.parametrize("runtime", [elsewhere.onnxruntime, elsewhere.openvino, elsewhere.opencv])
@pytest.mark.parametrize("case", ["own size", "camera"])
def test_each_runtime_gives_the_models_predictions(exports, images, case, runtime):
    model, size, exported = exports[case]
    expected = model.predict(resized(images, *size), device="cpu", precision="fp32")
    found = elsewhere.outputs(runtime(exported.files[0])[1], resized(images, *size))
    np.testing.assert_allclose(found["probabilities"], expected.probabilities, atol=1e-4)
    np.testing.assert_allclose(found["drift"][:, 0], expected.drift, atol=2e-3)
    assert expected.drift.min() < 0.9
    if model.calibration:
        np.testing.assert_array_equal(found["review"][:, 0], expected.review)
        assert 0 < expected.review.mean() < 1


def test_no_shape_is_free_and_nothing_is_resized(exports):
    for _, size, exported in exports.values():
        graphs = [onnx.load(file).graph for file in exported.files]
        assert [side.dim_value for side in graphs[0].input[0].type.tensor_type.shape.dim] == [1, *size, 3]
        assert all(one.type.tensor_type.shape.dim[0].dim_value == 1 for graph in graphs for one in graph.output)
        assert not {"Resize", "Shape", "Range"} & {node.op_type for graph in graphs for node in graph.node}


def test_dhd_prepares_images_as_the_card_says(exports, images):
    model, size, exported = exports["own size"]
    assert "a height of 16 and a width of 16. Use Pillow's `BILINEAR`" in exported.card.read_text(encoding="utf-8")
    served, expected = OnnxModel(exported.files[0]), model.predict(resized(images, *size), device="cpu")
    np.testing.assert_allclose(served.predict(images).probabilities, expected.probabilities, atol=1e-4)
    assert served.drift(images).score == pytest.approx(expected.drift.mean(), abs=1e-3)


def test_a_file_for_a_camera_takes_that_size_alone(exports, images):
    served = OnnxModel(exports["camera"][2].files[0])
    assert len(served.predict(resized(images[:3], *CAMERA))) == 3
    with pytest.raises(dhd.DhdError, match="images of 40x52, and one is 52x40"):
        served.predict(resized(images[:3], 52, 40))


@pytest.mark.filterwarnings("ignore:int8")
def test_an_int8_file_promises_nothing(exports, calibrated, images, tmp_path):
    with pytest.warns(UserWarning, match="promises nothing"):
        rounded = dhd.export(calibrated, tmp_path, int8=images, input_size=16)
    for exported, promises in (exports["own size"][2], True), (rounded, False):
        assert ("confidence, at " in exported.card.read_text(encoding="utf-8")) == promises
        assert bool(dhd.info(exported.files[0])["calibration"]) == promises
        assert dhd.predict(exported.files[0], images).review is not None


@pytest.mark.parametrize("size", ["wide", "0x5", 5000])
def test_a_size_that_is_none(model, tmp_path, size):
    with pytest.raises(dhd.DhdError, match="a height and a width"):
        dhd.export(model, tmp_path, input_size=size)
