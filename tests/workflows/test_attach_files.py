"""Classifiers as their libraries save them, each against that library's own way to its probabilities."""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
from PIL import Image
from torch import nn
from transformers import LevitImageProcessor
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data.batches.preprocessing import Preprocessing
from dhd.model.onnx_model import OnnxModel
from tests.saved_models import CLASSES, HUB, save_classifier, save_matcher

# Pillow rounds to 8 bits after it resizes, and dhd does not.
ROUNDING = 0.01


@pytest.fixture(scope="module")
def photos():
    coarse = np.random.default_rng(0).integers(0, 256, (3, 4, 5, 3), dtype=np.uint8)
    return [Image.fromarray(image).resize((90, 70), Image.Resampling.BICUBIC) for image in coarse]


def lively(module):
    """With fresh weights many networks give every image the same answer, which any pipeline would match."""
    torch.manual_seed(0)
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.ones_(layer.weight)
    with torch.no_grad():
        module.train()(nn.functional.interpolate(torch.randn(4, 3, 4, 5), 64, mode="bicubic"))
    return module.eval()


def assert_gives(classifier, photos, logits):
    expected = logits.detach().softmax(1).numpy()
    assert np.ptp(expected, axis=0).max() > 3 * ROUNDING
    np.testing.assert_allclose(classifier.predict(np.stack(photos)).probabilities, expected, atol=ROUNDING)


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.mark.slow
def test_a_torchvision_resnet_from_data_parallel_reaches_onnx_runtime(photos, tmp_path):
    torch.manual_seed(0)
    resnet = lively(torchvision.models.resnet18(num_classes=3))
    torch.save(nn.DataParallel(resnet).state_dict(), tmp_path / "w.pt")
    info = run(
        "attach",
        "resnet18",
        "--weights",
        tmp_path / "w.pt",
        "--classes",
        "glass, metal,paper",
        "--out",
        tmp_path / "m.dhd",
    )
    assert (info["library"], info["classes"], info["source_accuracy"]) == ("torchvision", CLASSES, None)
    transform = torchvision.models.ResNet18_Weights.IMAGENET1K_V1.transforms()
    run("export", tmp_path / "m.dhd", "--out", tmp_path)
    assert_gives(OnnxModel(tmp_path / "model.onnx"), photos, resnet(torch.stack([*map(transform, photos)])))
    assert not (tmp_path / "discriminators.onnx").exists()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["script", "folder"])
def test_a_timm_model_keeps_its_classes_and_preprocessing(form, photos, tmp_path):
    own = {"input_size": (3, 48, 48), "crop_pct": 0.75, "mean": (0.3,) * 3, "label_names": CLASSES}
    torch.manual_seed(0)
    net = lively(timm.create_model("test_resnet", num_classes=3, pretrained_cfg_overlay=own))
    if form == "folder":
        timm.models.save_for_hf(net, tmp_path, model_config={"label_names": CLASSES}, safe_serialization=True)
        model = dhd.attach(tmp_path)
    else:
        args = argparse.Namespace(
            img_size=48, crop_pct=0.75, mean=[0.3] * 3, std=None, interpolation="", input_size=None
        )
        saved = {"epoch": 3, "state_dict": net.state_dict(), "optimizer": {"state": {}}, "args": args, "version": 2}
        torch.save(saved | {"class_to_idx": {"metal": 1, "paper": 2, "glass": 0}}, tmp_path / "last.pth.tar")
        model = dhd.attach("test_resnet", weights=tmp_path / "last.pth.tar")
    model.save(tmp_path / "m.dhd")
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(net))
    assert model.classes == CLASSES
    assert str(tmp_path) not in json.dumps(model.info())
    assert_gives(dhd.load(tmp_path / "m.dhd"), photos, net(torch.stack([*map(transform, photos)])))


@pytest.mark.slow
@pytest.mark.parametrize("family", HUB)
def test_a_save_pretrained_folder_reopens_without_it(family, photos, tmp_path):
    net, processor = save_classifier(family, tmp_path / "saved")
    assert run("attach", tmp_path / "saved", "--out", tmp_path / "m.dhd")["classes"] == CLASSES
    (tmp_path / "saved").rename(tmp_path / "gone")
    model = dhd.load(tmp_path / "m.dhd")
    assert_gives(model, photos, net(**processor(photos, return_tensors="pt")).logits)
    if family == "vit":
        assert dhd.export(model, tmp_path).difference < 1e-4


@pytest.mark.slow
def test_what_a_folder_lacks_is_asked_for(hub_folder, tmp_path):
    save_classifier("vit", tmp_path)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(dhd.DhdError, match="--mean and --std"):
        dhd.attach(tmp_path)
    assert dhd.attach(tmp_path, mean="0.5,0.5,0.5", std="0.5 0.5 0.5").preprocessing.shape == (32, 32)
    with pytest.raises(dhd.DhdError, match="backbone with no classifier"):
        dhd.attach(hub_folder)


@pytest.fixture(scope="module")
def matcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("matcher")
    return folder, save_matcher(folder)


@pytest.mark.slow
def test_class_names_give_the_libraries_zero_shot_answers(matcher, photos, tmp_path):
    folder, logits = matcher
    run("attach", folder, "--classes", "glass,metal: tin_can,paper", "--prompt", "a {}", "--out", tmp_path / "m.dhd")
    model = dhd.load(tmp_path / "m.dhd")
    assert model.classes == CLASSES
    assert_gives(model, photos, logits(photos, ["a glass", "a tin_can", "a paper"]))
    assert not [name for name in safetensors.torch.load_file(tmp_path / "m.dhd") if "text" in name]
    usual = dhd.attach(folder, classes=["tin_can", "glass"])
    assert_gives(usual, photos, logits(photos, ["a photo of tin can.", "a photo of glass."]))
    for options, message in (
        ({}, "Name two or more"),
        ({"classes": CLASSES, "prompt": "a photo"}, "where the class goes"),
        ({"classes": ["Glas", "Metall"]}, "reads the classes 'Glas' and 'Metall' alike"),
    ):
        with pytest.raises(dhd.DhdError, match=message):
            dhd.attach(folder, **options)


class Own(nn.Module):
    """A user's model, whose `forward` ends as `finish` says."""

    def __init__(self, finish=lambda logits, _: logits):
        super().__init__()
        # The classifier is not the last to be declared, nor the last to run.
        self.fc = nn.Linear(8, 3)
        self.body = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 8), nn.ReLU())
        self.side, self.finish = nn.Linear(8, 5), finish

    def forward(self, images):
        features = self.body(images)
        return self.finish(self.fc(10 * features), self.side(features))


@pytest.fixture(scope="module")
def own(photos):
    torch.manual_seed(0)
    net = Own().eval()
    pixels = torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2) / 255
    return net.state_dict(), net(nn.functional.interpolate(pixels, 8, mode="bilinear", antialias=True))


def prefixed(state, prefix):
    return {prefix + name: value for name, value in state.items()}


@pytest.mark.parametrize(
    "saved",
    [
        lambda state: state,
        lambda state: {"model": state, "optimizer": {"state": {0: {"step": torch.ones(1)}}}, "best": torch.ones(1)},
        lambda state: {"model_state_dict": prefixed(state, "module._orig_mod."), "epoch": 1},
        lambda state: {"state_dict": prefixed(state, "net.") | {"loss.weight": torch.ones(3)}, "hyper_parameters": {}},
        lambda state: {name.replace("body.", "body.module."): value for name, value in state.items()},
        lambda state: {
            "model": state,
            "score": np.float64(1),
            "data": Path("x"),
            "log": defaultdict(list, a=[np.eye(2)]),
        },
        lambda state: prefixed(state, "module.") | {"n_averaged": torch.tensor(4)},
        lambda state: {"my_net": {name: value for name, value in state.items() if "num_batches" not in name}},
    ],
)
def test_weights_are_found_in_the_forms_that_people_save(saved, own, photos, tmp_path):
    torch.save(saved(own[0]), tmp_path / "w.ckpt")
    assert_gives(dhd.attach(module=Own, weights=tmp_path / "w.ckpt", classes=CLASSES, size=8), photos, own[1])


def test_nothing_that_a_checkpoint_names_is_called(own, tmp_path):
    class Touching:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"model": own[0], "hook": Touching(), "classes": list(np.array(CLASSES))}, tmp_path / "w.pt")
    with pytest.warns(match="names no classes"):
        assert dhd.attach(Own(), weights=tmp_path / "w.pt", size=8).classes == ["0", "1", "2"]
    assert not (tmp_path / "touched").exists()


def test_a_doubtful_choice_is_told(own, tmp_path):
    for notes, options, message in (
        ({"state_dict_ema": own[0]}, {}, "its state_dict_ema is used"),
        ({}, {"classes": CLASSES[::-1]}, "'paper' output 0, and the checkpoint makes it output 2"),
        ({}, {"mean": "124,116,104", "std": "58,57,57"}, "Divide --mean and --std by 255"),
    ):
        torch.save({"model": own[0], "classes": CLASSES} | notes, tmp_path / "w.pt")
        with pytest.warns(match=message):
            dhd.attach(Own(), weights=tmp_path / "w.pt", size=8, **options)


@pytest.mark.slow
def test_a_fine_tuning_scripts_dropout_size_and_mean_are_read(photos, tmp_path):
    net = torchvision.models.shufflenet_v2_x0_5()
    net.fc = nn.Sequential(nn.Dropout(), nn.Linear(1024, 3))
    notes = {"args": argparse.Namespace(input_size=56), "mean": torch.tensor([0.25, 0.5, 0.75]), "std": 0.5}
    torch.save({"model": net.state_dict(), **notes}, tmp_path / "w.pt")
    with pytest.warns(match="fc.1 is read as fc"):
        model = dhd.attach("shufflenet_v2_x0_5", weights=tmp_path / "w.pt", classes=CLASSES)
    assert torch.equal(model.network.classifier.module.weight, net.fc[1].weight)
    assert model.preprocessing == Preprocessing(64, (56, 56), "bilinear", (0.25, 0.5, 0.75), (0.5,) * 3, None, "ignore")


@pytest.mark.slow
def test_a_timm_folder_that_computes_something_else_is_refused(tmp_path):
    net = timm.create_model("test_resnet", num_classes=3, global_pool="max")
    timm.models.save_for_hf(net, tmp_path, model_args={"global_pool": "max"}, safe_serialization=True)
    with pytest.raises(dhd.DhdError, match="gives other answers than the plain one"):
        dhd.attach(tmp_path)


@pytest.mark.slow
def test_weights_may_have_the_names_of_a_hugging_face_file(photos, tmp_path):
    net, processor = save_classifier("vit", tmp_path)
    state = prefixed(safetensors.torch.load_file(tmp_path / "model.safetensors"), "model.")
    torch.save({"state_dict": state}, tmp_path / "w.ckpt")
    model = dhd.attach(tmp_path, weights=tmp_path / "w.ckpt", classes=CLASSES)
    assert_gives(model, photos, net(**processor(photos, return_tensors="pt")).logits)
    del state["model.classifier.bias"]
    torch.save(state, tmp_path / "w.ckpt")
    with pytest.raises(dhd.DhdError, match="it lacks"):
        dhd.attach(tmp_path, weights=tmp_path / "w.ckpt", classes=CLASSES)


@pytest.mark.slow
def test_a_processor_with_a_rule_of_its_own_is_noticed(tmp_path):
    save_classifier("vit", tmp_path)
    LevitImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    with pytest.warns(match="resizes in another way"):
        dhd.attach(tmp_path)


def test_one_string_names_a_pairs_classes_by_its_letters():
    pair = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten()), nn.Linear(3, 3)
    assert dhd.attach(*pair, classes="xyz", size=8).classes == ["x", "y", "z"]


def test_safetensors_bring_their_classes(own, photos, tmp_path):
    safetensors.torch.save_file(own[0], tmp_path / "w.safetensors", {"classes": json.dumps(CLASSES)})
    model = dhd.attach(Own(), weights=tmp_path / "w.safetensors", size="8x8")
    assert model.classes == CLASSES
    assert_gives(model, photos, own[1])


@pytest.mark.parametrize(
    "finish",
    [
        lambda logits, side: (side, logits),
        lambda logits, side: {"side": side, "scores": logits.softmax(1)},
        lambda logits, _: logits.log_softmax(1),
        lambda logits, side: argparse.Namespace(side=side, logits=logits),
    ],
)
def test_the_head_is_found_whatever_forward_returns(finish, own, photos, tmp_path):
    net = Own(finish)
    net.load_state_dict(own[0])
    dhd.attach(nn.DataParallel(net), classes=CLASSES, size=8).save(tmp_path / "m.dhd")
    assert_gives(dhd.load(tmp_path / "m.dhd", lambda: Own(finish)), photos, own[1])
    assert isinstance(net.fc, nn.Linear)


@pytest.mark.slow
@pytest.mark.parametrize("format", ["torchscript", "pt2"])
def test_a_model_that_was_cut_in_two_exports(format, tmp_path):
    model = dhd.attach(Own(lambda logits, side: (side, logits.softmax(1))), classes=CLASSES, size=8)
    assert dhd.export(model, tmp_path, format=format).difference < 1e-5


def test_a_head_can_be_named_and_is_checked():
    both = Own(lambda logits, side: (logits, side))
    with pytest.warns(match="names no classes"):
        assert dhd.attach(both, head="fc", size=8).classes == ["0", "1", "2"]
    for net, options, message in (
        (Own(), {"head": "body.3"}, "body.3 does not give the model's answer"),
        (Own(), {"head": "fcc"}, "Did you mean 'fc'"),
        (Own(lambda logits, _: logits / 2), {}, "No single layer gives"),
        (Own(), {"classes": ["a", "b"]}, "3 outputs, for 2 classes"),
        (Own(), {"size": None}, "Give --size"),
        (Own(), {"prompt": "a {}"}, "A prompt is for"),
        (Own(), {"validation": "photos"}, "go with a source"),
        (Own(), {"mean": "red"}, "mean and std are numbers"),
    ):
        with pytest.raises(dhd.DhdError, match=message):
            dhd.attach(net, **{"size": 8, "classes": CLASSES} | options)


def test_weights_that_do_not_fit_are_named(own, tmp_path):
    state = own[0]
    for saved, message in (
        ({name: value for name, value in state.items() if name != "fc.bias"}, "it lacks fc.bias"),
        (state | {"fc2.bias": torch.ones(3)}, "no place for fc2.bias"),
        (prefixed(state, "backbone.") | {"head.weight": torch.ones(2, 3)}, "no place for head.weight"),
        (state | {"fc.bias": torch.ones(4)}, r"another shape for fc.bias \(\[4\], not \[3\]\)"),
        ({"student": state, "teacher": state | {"fc.bias": torch.ones(3)}}, "--weights-key: student or teacher"),
        ({"model": nn.Linear(2, 2)}, "it lacks fc.weight"),
        ({"score": torch.ones(1), "epoch": 3}, "has no weights by name"),
        (state | {"fc.bias": torch.full((3,), torch.nan)}, "answer is NaN"),
    ):
        torch.save(saved, tmp_path / "w.pt")
        with pytest.raises(dhd.DhdError, match=message):
            dhd.attach(module=Own, weights=tmp_path / "w.pt", size=8)
    (tmp_path / "w.pt").write_text("version https://git-lfs")
    with pytest.raises(dhd.DhdError, match="is not a file of weights"):
        dhd.attach(module=Own, weights=tmp_path / "w.pt", size=8)


@pytest.mark.slow
def test_names_that_stand_for_no_classifier_are_refused(own, tmp_path):
    torch.save(own[0], tmp_path / "w.pt")
    for name, options, message in (
        ("resnet18", {}, "Give its weights with --weights"),
        ("resnett18", {}, "Did you mean 'resnet18'"),
        (tmp_path / "w.pt", {}, "Name the architecture first"),
        (tmp_path, {}, "has no config.json"),
        ("timm/test_resnet", {"weights": tmp_path / "w.pt"}, "does not fit timm's test_resnet: it lacks conv1"),
    ):
        with pytest.raises(dhd.DhdError, match=message):
            dhd.attach(name, **options)
    with pytest.raises(dhd.DhdError, match="is an input too"):
        run("attach", "resnet18", "--weights", tmp_path / "w.pt", "--out", tmp_path / "w.pt")
