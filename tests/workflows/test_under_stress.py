"""Results that are not numbers, runs in threads, and a model's choice of transparency."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from PIL import Image

import dhd
from dhd.cli.output import show
from dhd.model.onnx_model import OnnxModel

pytestmark = pytest.mark.slow


def test_a_nan_is_never_a_result(model, printed, tmp_path, capsys):
    broken, data = model.copy_to(torch.device("cpu")), tuple(part[:4] for part in printed)
    next(broken.network.classifier.parameters()).data[0, 0] = torch.nan
    for use in broken.predict, broken.evaluate, broken.drift:
        with pytest.raises(dhd.DhdError, match="not finite"):
            use(data)
    with pytest.raises(dhd.DhdError, match="holds NaN"):
        broken.save(tmp_path / "m.dhd")
    show({"score": float("nan")}, [], as_json=True)
    assert json.loads(capsys.readouterr().out) == {"score": None}


def test_runs_in_threads_keep_their_seeds(model, handwritten, same_weights):
    def adapt(seed):
        return dhd.adapt(model, handwritten[0][:40], steps=6, seed=seed, select=False, device="cpu")

    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(adapt, [1, 2]))
    assert all(map(same_weights, together, map(adapt, [1, 2])))


def cut_outs(images):
    """The digits are hidden, and a bright corner is all that shows."""
    pixels = np.stack([*[images] * 3, np.zeros_like(images)], axis=3)
    pixels[:, 0, 0] = 255
    return list(map(Image.fromarray, pixels))


def test_an_attached_model_sees_cut_outs_as_torchvision_gave_them(own_modules, printed, tmp_path):
    images, labels = cut_outs(printed[0][:40]), printed[1][:40]
    dhd.attach(*own_modules, (images, labels), size=12, mean=[0.2] * 3, std=[0.5] * 3).save(tmp_path / "m.dhd")
    model = dhd.load(tmp_path / "m.dhd", own_modules)
    expected = model.predict([image.convert("RGB") for image in images]).probabilities
    assert model.info()["source_accuracy"] > 0.9
    for served in model, OnnxModel(dhd.export(model, tmp_path).files[0], "cpu"):
        np.testing.assert_allclose(served.predict(images, device="cpu").probabilities, expected, atol=1e-3)


def test_white_shapes_train_over_black(printed):
    grey, labels = (part[:40] for part in printed)
    shapes = [Image.fromarray(np.dstack([np.full_like(image, 255), image])) for image in grey]
    options = {"epochs": 1, "size": 8, "augment": "none"}
    with pytest.raises(dhd.DhdError, match="blank over white"):
        dhd.train((shapes, labels), **options)
    model = dhd.train((shapes, labels), transparency="black", **options)
    np.testing.assert_array_equal(model.predict(shapes).probabilities, model.predict(grey).probabilities)
