import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from dhd_export import ExportError, Predictor, sessions

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def path(exports):
    return exports["onnx"].files[0]


@pytest.fixture(scope="module")
def predictor(path):
    return Predictor(path, "cpu")


def test_attributes(predictor):
    assert predictor.classes == ["cat", "dog", "猫"]
    assert (predictor.provider, predictor.metadata["method"]) == ("CPUExecutionProvider", "none")


@settings(derandomize=True, deadline=None, database=None, max_examples=20)
@given(sizes=st.lists(st.sampled_from([(1, 1), (12, 16), (30, 7)]), min_size=1, max_size=8))
def test_mixed_sizes_keep_their_order(predictor, modules, sizes):
    generator = np.random.default_rng(0)
    images = [generator.integers(0, 256, (*size, 3), dtype=np.uint8) for size in sizes]
    task, _ = modules()
    with torch.no_grad():
        rows = [task(torch.tensor(image)[None]) for image in images]
    for actual, expected in zip(predictor.predict(iter(images)), zip(*rows, strict=True), strict=True):
        np.testing.assert_allclose(actual, torch.cat(expected), atol=1e-5)


@pytest.mark.parametrize(("side", "count", "batches"), [(4, 70, [32, 32, 6]), (1200, 3, [2, 1])])
def test_a_camera_is_consumed_in_bounded_batches(predictor, monkeypatch, side, count, batches):
    buffer, seen, run = np.zeros((side, side, 3), np.uint8), [], onnxruntime.InferenceSession.run

    def camera():
        for shade in range(count):
            buffer[:] = shade
            yield buffer

    def spy(session, names, feed):
        seen.append(len(feed["images"]))
        assert buffer[0, 0, 0] == sum(seen) - 1
        return run(session, names, feed)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", spy)
    last_pixels = predictor.predict(camera()).features[:, -1] * 255
    assert seen == batches
    np.testing.assert_allclose(last_pixels, range(count), atol=1e-2)


def test_no_images(predictor):
    assert [output.shape for output in predictor.predict([])] == [(0, 3), (0, 624), (0,)]


def test_an_image_of_the_wrong_type(predictor):
    with pytest.raises(ExportError, match=r"Image 0 is float64 \[4, 4, 3\]"):
        predictor.predict([np.zeros((4, 4, 3))])


def test_files_that_are_not_ours(path, tmp_path):
    (tmp_path / "text.onnx").write_text("hello")
    (tmp_path / "empty.onnx").touch()
    stripped = onnx.load(path)
    del stripped.metadata_props[:]
    onnx.save(stripped, tmp_path / "stripped.onnx")
    for file, cause in [
        (tmp_path / "lost.onnx", "does not exist"),
        (tmp_path / "text.onnx", "is not an ONNX file"),
        (tmp_path / "empty.onnx", "is not an ONNX file"),
        (tmp_path / "stripped.onnx", ".* no list of `classes`"),
        (path.with_name("discriminators.onnx"), ".* Pass model.onnx"),
    ]:
        with pytest.raises(ExportError, match=f"{file.name} {cause}"):
            Predictor(file)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA does not load")
@pytest.mark.parametrize("has_driver", [False, True])
def test_only_auto_falls_back_to_the_cpu(path, monkeypatch, capfd, has_driver):
    monkeypatch.setattr(sessions, "_has_driver", lambda: has_driver)
    assert Predictor(path).provider == "CPUExecutionProvider"
    for device in ("cuda", "cuda:1"):
        with pytest.raises(ExportError, match=f"cannot run on {device}: .* did not load"):
            Predictor(path, device)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("gain", [1.001, 1.1, np.nan, None])
def test_a_gpu_has_to_agree_with_the_cpu(path, monkeypatch, gain):
    class PretendGpu(onnxruntime.InferenceSession):
        def get_providers(self):
            return [sessions.CUDA]

        def run(self, *arguments):
            return [output * gain for output in super().run(*arguments)]  # None raises.

    monkeypatch.setattr(sessions, "_cuda_session", lambda *_: PretendGpu(path, providers=[sessions.CPU]))
    if gain == 1.001:
        assert Predictor(path).provider == Predictor(path, "cuda").provider == sessions.CUDA
        return
    with pytest.warns(UserWarning, match="the GPU failed a trial"):
        fallen_back = Predictor(path)
    assert fallen_back.provider == sessions.CPU
    assert fallen_back.predict([np.zeros((4, 4, 3), np.uint8)]).probabilities.sum() == pytest.approx(1)
    with pytest.raises(ExportError, match="cannot run on the GPU"):
        Predictor(path, "cuda")


def test_onnx_runtime_is_told_to_report_nothing(path, tmp_path):
    """With its telemetry on, it stores an id of the machine in the user's cache."""
    code = """
import os, sys
class Watch:
    def find_spec(name, *_):
        assert name != "onnxruntime" or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
sys.meta_path.insert(0, Watch)
import dhd.model.onnx_model
dhd.model.onnx_model.OnnxModel(sys.argv[1])
"""
    subprocess.run([sys.executable, "-c", code, path], check=True, env={"HOME": str(tmp_path)})
    assert not list(tmp_path.iterdir())


def test_a_gpu_package_that_the_other_has_overwritten_is_named(path, monkeypatch, tmp_path):
    (tmp_path / "onnxruntime_gpu-1.27.0.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sessions, "_has_driver", lambda: True)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [sessions.CPU])
    with pytest.warns(UserWarning, match="has overwritten onnxruntime-gpu"):
        assert Predictor(path).provider == sessions.CPU


def test_an_unknown_device(path):
    with pytest.raises(ExportError, match="Choose auto, cpu, cuda"):
        Predictor(path, "tpu")


def test_predicting_imports_neither_torch_nor_dhd(path):
    code = "import sys, dhd_export; dhd_export.Predictor(sys.argv[1]).predict([])"
    check = "assert not {'torch', 'dhd', 'onnx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", f"{code}; {check}", path], check=True)


def test_the_manuals_serving_example(path, predictor, tmp_path, monkeypatch, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(import json\n.*?)```", manual, re.DOTALL)
    image = Image.new("RGB", (40, 30), "orange")
    image.save(tmp_path / "photo.png")
    (tmp_path / "deploy").symlink_to(path.parent)
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    label, confidence, _ = capsys.readouterr().out.split()
    (probabilities,) = predictor.predict([np.asarray(image)]).probabilities
    assert label == predictor.classes[probabilities.argmax()]
    assert float(confidence) == pytest.approx(probabilities.max())


def test_a_very_long_image_is_refused(exports):
    with pytest.raises(ExportError, match="over the limit of 65,535 pixels a side"):
        Predictor(exports["onnx"].files[0], "cpu").predict([np.zeros((65_536, 1, 3), np.uint8)])
