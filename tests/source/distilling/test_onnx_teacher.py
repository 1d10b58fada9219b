import json
import warnings

import numpy as np
import onnx
import pytest
import torch
from torch import nn

import dhd
from dhd.data import open_images
from dhd.model.foreign.inputs import Inputs
from dhd.source.distilling.lesson import open_teacher
from dhd.source.heads import HeadPlan
from tests.shell import run_script

IMAGES = np.random.default_rng(0).integers(0, 256, (7, 8, 12, 3), np.uint8)
PIXELS = torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255
MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)
SCALED = (PIXELS - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]
FREE = {0: "batch_size", 1: "num_channels", 2: "height", 3: "width"}


class Theirs(nn.Module):
    def __init__(self, width=3, channels=3, before=lambda x: x, after=lambda y: y):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.before, self.after = nn.Linear(channels * 8 * 12, width), before, after
        nn.init.normal_(self.layer.weight, std=0.2)

    def logits(self, pixels):
        return self.layer(pixels.flatten(1)).detach()

    def forward(self, *inputs):
        return self.after(self.layer(self.before(*inputs).flatten(1)))


@pytest.fixture
def saved(tmp_path):
    def save(module, *examples, free=None, outputs=None, metadata=None):
        path, names = tmp_path / "theirs.onnx", ["pixels", "mask"][: len(examples) or 1]
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                module, examples or (SCALED[:1],), path, dynamo=False, input_names=names, output_names=outputs,
                dynamic_axes={"pixels": free or {}},
            )  # fmt: skip
        onnx.helper.set_model_props(graph := onnx.load(path), metadata or {})
        onnx.save(graph, path)
        return path

    return save


def opened(path, classes="a,b,c", size=None, crop=None, mean=MEAN, std=STD):
    return open_teacher(path, "cpu", classes, Inputs.parse(size, crop, None, mean, std))


def assert_says(teacher, expected, images=IMAGES, tolerance=1e-4):
    torch.testing.assert_close(teacher.probabilities(open_images(images)), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("batch", [1, 3, 9])
@pytest.mark.parametrize("after", [lambda y: y, lambda y: y.softmax(1), lambda y: y.log_softmax(1)[..., None, None]])
def test_any_form_of_scores_in_batches_of_a_fixed_size(saved, after, batch):
    module = Theirs(after=after)
    assert_says(opened(saved(module, torch.zeros(batch, 3, 8, 12))), module.logits(SCALED).softmax(1))


@pytest.mark.parametrize("after", [lambda y: y, lambda y: y.sigmoid()[:, 0]])
def test_a_single_score_is_the_second_of_two_classes(saved, after):
    second = (module := Theirs(1, after=after)).logits(SCALED).sigmoid()
    assert_says(opened(saved(module), "good,bad"), torch.cat([1 - second, second], 1))


def test_bytes_with_the_channels_last_need_no_scale(saved):
    module = Theirs(before=lambda x: x.permute(0, 3, 1, 2).float() / 255)
    path = saved(module, torch.from_numpy(IMAGES), free={0: "n"})
    assert_says(opened(path, mean=None, std=None), module.logits(PIXELS).softmax(1))
    with pytest.raises(dhd.DhdError, match="Leave out --mean"):
        opened(path)


def test_a_grey_network_of_half_precision(saved):
    module = Theirs(channels=1, before=lambda x: x.float())
    teacher = opened(saved(module, SCALED[:1, :1].half()), mean=0.5, std=0.25)
    assert_says(teacher, module.logits((PIXELS[:, :1] - 0.5) / 0.25).softmax(1), IMAGES[..., 0], 0.01)


def test_a_free_size_is_asked_for(saved):
    path, expected = saved(module := Theirs(), free=FREE), module.logits(SCALED).softmax(1)
    with pytest.raises(dhd.DhdError, match="Give --teacher-size"):
        opened(path)
    assert_says(opened(path, size="8x12"), expected)
    assert_says(opened(path, size="8x20", crop="8x12"), expected, np.pad(IMAGES, ((0, 0), (0, 0), (4, 4), (0, 0))))
    with pytest.raises(dhd.DhdError, match=r"failed on images of shape \[1, 3, 9, 9\]"):
        opened(path, size=9)


@pytest.mark.parametrize(
    ("after", "outputs"),
    [(lambda y: (y.argmax(1), y.repeat(1, 2), y), ["top", "pooled", "out"]), (lambda y: (-y, y), ["aux", "logits"])],
)
def test_the_scores_are_found_among_other_outputs(saved, after, outputs):
    assert_says(opened(saved(module := Theirs(after=after), outputs=outputs)), module.logits(SCALED).softmax(1))


@pytest.mark.parametrize(
    "metadata", [{"names": str({1: "é", 0: "z", 2: "a"}), "author": "a b"}, {"classes": json.dumps(["z", "é", "a"])}]
)
def test_the_metadata_names_the_classes(saved, metadata):
    path = saved(Theirs(), metadata=metadata)
    assert opened(path, None).classes == ["z", "é", "a"]
    with pytest.raises(dhd.DhdError, match="another order"):
        opened(path, "a,é,z")


@pytest.mark.parametrize(
    ("module", "examples", "options", "message"),
    [
        ({}, (), {"mean": None}, "Give --mean and --std, 3 number"),
        ({}, (), {"mean": 0.5, "std": 0.5}, "Give --mean and --std, 3 number"),
        ({}, (), {"classes": None}, "Give --classes"),
        ({}, (), {"classes": "a,b"}, r"\[1, 3\].* 2 classes"),
        ({}, (), {"size": 9}, r"\[1, 3, 8, 12\].*\(9, 9\)"),
        ({}, (SCALED.flatten(1),), {}, "NCHW or NHWC"),
        ({}, (torch.zeros(1, 3, 32, 3),), {}, "NCHW or NHWC"),
        ({"before": torch.mul}, (SCALED, PIXELS), {}, "takes pixels .* and mask"),
        ({"after": lambda y: (y, -y)}, (), {}, "no one output"),
        ({"after": lambda y: (y, y.sum(1))}, (), {"classes": "a,b"}, "no one output"),
        ({"after": lambda y: y.argmax(1)}, (), {}, "int64"),
        ({"after": torch.sqrt}, (), {}, "answers NaN"),
    ],
)
def test_what_the_file_leaves_open_is_refused(saved, module, examples, options, message):
    path = saved(Theirs(**module), *examples)
    with pytest.raises(dhd.DhdError, match=f"theirs.onnx: .*{message}"):
        opened(path, **options).probabilities(open_images(IMAGES))


def test_other_teachers_are_told_what_to_do(tmp_path):
    with pytest.raises(dhd.DhdError, match="only for an ONNX file"):
        dhd.distil(tmp_path / "answers.csv", IMAGES, classes="a,b")
    (tmp_path / "m.keras").touch()
    with pytest.raises(dhd.DhdError, match=r"dhd distil MODEL\.onnx"):
        dhd.distil(tmp_path / "m.keras", IMAGES)


@pytest.mark.slow
def test_a_student_learns_the_file_and_gets_a_verdict(saved, hub_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dhd.source.distilling.student.HeadPlan", lambda: HeadPlan(epochs=1))
    colours = np.arange(90) % 3
    images = np.random.default_rng(0).integers(0, 100, (90, 20, 20, 3), np.uint8)
    images[np.arange(90), :, :, colours] += 150
    np.savez("field.npz", images=images)
    saved(nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()))
    flags = f"--classes red,green,blue --mean 0.5,0.5,0.5 --std 0.1,0.1,0.1 --backbone {hub_folder} --witness none"
    facts = json.loads(run_script(f"dhd distil theirs.onnx field.npz --out s.dhd {flags} --steps 40 --json"))
    assert facts["verdict"]["outcome"]
    assert dhd.load("s.dhd").evaluate((images, np.array(["red", "green", "blue"])[colours])).accuracy > 0.95
