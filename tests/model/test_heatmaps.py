"""Networks whose weights make it plain where they look, and the files of `predict --heatmaps`."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torch import nn
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data.batches.preprocessing import Preprocessing
from dhd.model.heatmaps import heatmap
from dhd.report.parts.heat import file_name

COLOURS, SHAPE, PATCH = ["red", "green", "blue"], (32, 80), 8


class Apply(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values)


def tokens(leading):
    return Apply(lambda maps: nn.functional.pad(maps.flatten(2).mT, (0, 0, leading, 0)))


GATHER = Apply(lambda all_: torch.cat([all_[:, 1:].mean(1, keepdim=True), all_[:, 1:]], 1))
MEAN = Apply(lambda maps: maps.mean((2, 3)))
# Each gives an image's mean colour, by way of the mean colours of its patches.
LAYOUTS = {
    "channels first": [MEAN],
    "channels last": [Apply(lambda maps: maps.permute(0, 2, 3, 1)), Apply(lambda maps: maps.mean((1, 2)))],
    "tokens": [tokens(0), Apply(lambda all_: all_.mean(1))],
    "class token": [tokens(1), GATHER, Apply(lambda all_: all_[:, 0])],
    "registers": [tokens(5), GATHER, Apply(lambda all_: all_[:, 0])],
    "changed in place": [nn.ReLU(inplace=True), MEAN],
}


def colour_namer(*layers):
    classifier = nn.Linear(3, 3, bias=False)
    nn.init.eye_(classifier.weight)
    features = nn.Sequential(nn.AvgPool2d(PATCH), *layers)
    return dhd.attach(features, classifier, classes=COLOURS, size=SHAPE, mean=(0, 0, 0), std=(1, 1, 1), device="cpu")


def spotted(shape=SHAPE, **corners):
    image = np.zeros((*shape, 3), np.uint8)
    for colour, (top, left) in corners.items():
        image[top : top + PATCH, left : left + PATCH, COLOURS.index(colour)] = 255
    return image


def peak_colour(image, heat):
    assert heat.shape == image.shape[:2]
    return image[np.unravel_index(heat.argmax(), heat.shape)].tolist()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_class_is_found_where_it_is(layout):
    model, random = colour_namer(*LAYOUTS[layout]), np.random.default_rng(0)
    for _ in range(5):
        cells = PATCH * np.stack(np.divmod(random.choice(40, 2, replace=False), 10), 1)
        image = spotted(red=cells[0], blue=cells[1])
        with torch.inference_mode():
            assert peak_colour(image, heatmap(model, image, "red")) == [255, 0, 0]
        assert peak_colour(image, heatmap(model, image, "blue")) == [0, 0, 255]
    assert not any(module._forward_hooks for module in model.modules.modules())
    assert all(weight.grad is None for weight in model.modules.parameters())


def test_a_head_that_reads_one_place_is_lit_there_alone():
    model = colour_namer(Apply(lambda maps: maps[:, :, 3, 9]))
    heat = heatmap(model, np.full((*SHAPE, 3), (255, 0, 0), np.uint8), "red")
    assert heat[-1, -1] == pytest.approx(1)
    assert not heat[: 2 * PATCH].any()


def test_a_crop_is_put_back_where_it_was_taken():
    model = colour_namer(MEAN)
    model.encoder.preprocessing = Preprocessing(32, crop=(32, 32))
    image = spotted(red=(8, 40), blue=(0, 0))
    assert peak_colour(image, heatmap(model, image, "red")) == [255, 0, 0]
    assert not heatmap(model, image, "blue").any()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["model", "frozen_model"])
def test_shuffling_the_classifier_changes_the_map(request, name, printed):
    model = request.getfixturevalue(name)
    image, label, twin = np.dstack([printed[0][0]] * 3), str(printed[1][0]), model.copy_to(torch.device("cpu"))
    heat = heatmap(model, image, label)
    assert np.array_equal(heatmap(twin, image, label), heat)
    weight = twin.network.classifier[0].weight
    weight.data = weight.data[:, torch.randperm(weight.shape[1], generator=torch.Generator().manual_seed(0))]
    assert np.abs(heatmap(twin, image, label) - heat).max() > 0.3


def test_a_network_that_stops_gradients_is_refused_but_still_has_a_report(tmp_path):
    model, image = colour_namer(MEAN, Apply(torch.Tensor.detach)), spotted(red=(0, 0))
    with pytest.raises(dhd.DhdError, match="passes no gradient"):
        dhd.predict(model, [image], heatmaps=tmp_path)
    dhd.evaluate(model, ([image], ["blue"]), report=tmp_path / "r.html")
    assert 'class="heatmap"' not in (tmp_path / "r.html").read_text("utf-8")


def test_a_file_shows_the_predicted_class_and_stays_in_its_folder(tmp_path):
    (tmp_path / "lists").mkdir()
    image = spotted(red=(8, 64), blue=(24, 8)) // np.array([1, 1, 2], np.uint8)
    Image.fromarray(image).save(tmp_path / "a.png")
    (tmp_path / "lists" / "l.csv").write_text(f"image\n../a.png\n{tmp_path / 'a.png'}\n")
    before, out = set(tmp_path.rglob("*")), tmp_path / "maps"
    assert dhd.predict(colour_namer(MEAN), tmp_path / "lists" / "l.csv", heatmaps=out).labels == ["red"] * 2
    written = set(tmp_path.rglob("*")) - before - {out}
    assert [path.parent for path in written] == [out] * 2
    for path in written:
        shown = np.array(Image.open(path).convert("L").resize(SHAPE[::-1]))
        assert peak_colour(image, shown) == [255, 0, 0]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=())))
@example("../../x")
@example("C:\\x\\..\\y:z")
@example("..")
@example("\U00020000" * 300)
def test_any_name_gives_one_plain_file_name_of_its_own(name):
    made = file_name(name, b"")
    assert re.fullmatch(r"[^./\\:\x00-][^/\\:\x00]*\.jpg", made)
    assert len(made.encode()) <= 255
    assert len({made, file_name(name, b"other content"), file_name(f"/{name}", b"")}) == 3


def test_the_command_writes_one_for_each_image_but_not_among_them(model, printed, save_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    save_folders(tmp_path / "data", printed[0][:3], "aab")
    CliRunner().invoke(app, "predict m.dhd data --heatmaps maps --device cpu", catch_exceptions=False)
    assert sorted(path.name[:-13] for path in tmp_path.glob("maps/*")) == ["a_0.png", "a_1.png", "b_2.png"]
    with pytest.raises(dhd.DhdError, match="inside the data"):
        dhd.predict(model, "data", heatmaps="data/maps")


def test_an_onnx_file_is_refused_before_the_work(tmp_path):
    exported = Path(__file__).parent / "formats" / "version-2-accepted.onnx"
    with pytest.raises(dhd.DhdError, match=r"need the \.dhd file"):
        dhd.predict(exported, "missing", heatmaps=tmp_path, device="cpu")
