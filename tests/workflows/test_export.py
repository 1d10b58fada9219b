import json

import numpy as np
import onnxruntime
import pytest
import torch

import dhd


def session(path):
    return onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])


def of_size(images, height, width):
    pixels = torch.nn.functional.interpolate(torch.from_numpy(images)[:, None], (height, width))
    return pixels.expand(-1, 3, -1, -1).permute(0, 2, 3, 1).contiguous().numpy()


@pytest.fixture(scope="module")
def cropping_model(own_modules, printed):
    return dhd.attach(*own_modules, printed, size=13, crop=12, mean=[0.2] * 3, std=[0.5] * 3, device="cpu")


@pytest.mark.parametrize(
    ("kind", "heads"),
    [("adapted", ["source_logits", "target_logits", "ensemble_logits"]), ("frozen_model", ["source_logits"])],
)
def test_bare_onnx_runtime_gives_the_models_predictions(kind, heads, request, handwritten, tmp_path):
    model = request.getfixturevalue(kind)
    dhd.export(model, tmp_path)
    task, discriminators = session(tmp_path / "model.onnx"), session(tmp_path / "discriminators.onnx")
    assert json.loads(task.get_modelmeta().custom_metadata_map["classes"]) == model.classes
    for size in (8, 8), (16, 16), (61, 37):
        images = of_size(handwritten[0][:40], *size)
        probabilities, features, drift = task.run(["probabilities", "features", "drift"], {"images": images})
        expected = model.predict(images)
        np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
        np.testing.assert_allclose(drift, expected.drift, atol=1e-3)
    assert [output.name for output in discriminators.get_outputs()] == heads
    source, *others = discriminators.run(None, {"features": features})
    np.testing.assert_allclose(source, model.source_head.cpu()(torch.tensor(features)).detach(), atol=1e-4)
    if others:
        np.testing.assert_allclose(others[1], others[0] + 0.2 * source, atol=1e-4)


@pytest.mark.parametrize("format", ["onnx", "torchscript", "pt2"])
def test_every_format_keeps_the_proportions_of_wide_and_tall_images(cropping_model, printed, tmp_path, format):
    file = dhd.export(cropping_model, tmp_path, format=format).files[0]
    for size in (20, 45), (50, 24), (13, 13):
        images = of_size(printed[0][:5], *size)
        if format == "onnx":
            probabilities = session(file).run(None, {"images": images})[0]
        else:
            module = torch.jit.load(file) if format == "torchscript" else torch.export.load(file).module()
            probabilities = module(torch.from_numpy(images))[0].detach()
        np.testing.assert_allclose(probabilities, cropping_model.predict(images).probabilities, atol=1e-4)
