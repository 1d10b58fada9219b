"""Every tensor and every saved setting that affects the answer is used, or is named in a refusal."""

import argparse
import copy
import os
import random
import zipfile
from collections import OrderedDict
from contextlib import nullcontext, suppress

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import torchvision
import transformers
from torch import nn
from torchvision import transforms

import dhd
from tests.saved_models import CLASSES, LAYERS, VIT, save_classifier, save_matcher

pytestmark = pytest.mark.filterwarnings("ignore:.*(is used, as in timm|torch.jit)")

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 4, 3), dtype=np.uint8).repeat(8, 1).repeat(8, 2)
USUAL = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def pixels(mean=USUAL[0], std=USUAL[1]):
    return transforms.functional.normalize(torch.from_numpy(IMAGES).permute(0, 3, 1, 2) / 255, mean, std)


@torch.no_grad()
def lively(net, *scaling):
    """With fresh weights many networks give every image the same answer, which any pipeline would match."""
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.uniform_(layer.weight, 0.5, 1.5)
    net.train()(pixels(*scaling))
    return net.eval()


def small(**options):
    torch.manual_seed(0)
    return lively(timm.create_model("test_resnet", num_classes=3, **options))


def assert_gives(model, net, *scaling):
    expected = net(pixels(*scaling)).detach().softmax(1).numpy()
    assert np.ptp(expected, axis=0).max() > 0.005
    np.testing.assert_allclose(model.predict(IMAGES).probabilities, expected, atol=2e-4)


@pytest.fixture
def attach(tmp_path):
    def attach(saved, name="timm/test_resnet", protocol=2, **options):
        if isinstance(saved, torch.jit.ScriptModule):
            saved.save(tmp_path / "w.pt")
        else:
            torch.save(saved, tmp_path / "w.pt", pickle_protocol=protocol)
        return dhd.attach(name, weights=tmp_path / "w.pt", **{"classes": CLASSES, "size": 32} | options)

    return attach


def prefixed(prefix, net):
    return {prefix + name: value for name, value in net.state_dict().items()}


HALVES = (0.5,) * 3, (0.5,) * 3
SETTINGS = [
    ({"gp": "max"}, {"global_pool": "max"}, HALVES),
    ({"gp": "catavgmax"}, {"global_pool": "catavgmax"}, HALVES),
    ({"model_kwargs": {"act_layer": "silu", "drop_rate": 0.1}}, {"act_layer": "silu"}, HALVES),
    ({"model_kwargs": {"output_stride": 16}}, {"output_stride": 16}, HALVES),
    ({"mean": [0.1]}, {}, ((0.1,) * 3, HALVES[1])),
    ({"norm_std": "0.1,0.2,0.3"}, {}, (HALVES[0], (0.1, 0.2, 0.3))),
]
ODD_SETTINGS = [
    ({"model_kwargs": {"avg_down": False}}, {"avg_down": False}, HALVES),
    ({"model_kwargs": {"aa_layer": nn.AvgPool2d}}, {"aa_layer": nn.AvgPool2d}, HALVES),
    ({"mean": np.full(3, 0.1)}, {}, ((0.1,) * 3, HALVES[1])),
    ({"mean": [25.5] * 3}, {}, ((0.1,) * 3, HALVES[1])),
]


class Scaled(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net
        self.register_buffer("gain", torch.tensor(3.0))

    def forward(self, images):
        return self.net(images * self.gain)


def one_change(kind, draw):
    """A checkpoint with one tensor or one setting changed, its network, and the scaling of its images."""
    net, args, scaling = small(), {}, HALVES
    if kind == "tensor":
        draw.choice([one for one in net.state_dict().values() if one.is_floating_point()]).mul_(1.5).add_(0.1)
    elif kind == "tensor beside":
        net = Scaled(net)
    elif kind.endswith("setting"):
        args, options, scaling = draw.choice(SETTINGS if kind == "setting" else ODD_SETTINGS)
        net = lively(small(**options), *scaling)
    else:
        name, layer = draw.choice([*net.named_modules()][1:])
        if isinstance(layer, nn.BatchNorm2d):
            layer.eps = 0.5
        elif isinstance(layer, nn.Conv2d):
            layer.padding_mode = "replicate"
        elif isinstance(layer, nn.ReLU | nn.Identity):
            net.set_submodule(name, draw.choice([nn.Tanh, nn.Softsign])())
        else:
            layer.register_forward_hook(doubled)
    # Only a setting that the file holds can be followed.
    forms = ["whole", "traced"] if kind == "layer" else ["weights"] if args else ["weights", "whole", "traced"]
    form = draw.choice(forms)
    if form == "traced":
        return torch.jit.trace(net, pixels()[:1], check_trace=False), net, scaling
    return {"model": net if form == "whole" else net.state_dict(), "args": argparse.Namespace(**args)}, net, scaling


def doubled(_, __, output):
    return 2 * output


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["tensor", "tensor beside", "setting", "odd setting", "layer"])
def test_one_change_gives_that_networks_answers_or_a_refusal(attach, kind, seed):
    saved, net, scaling = one_change(kind, random.Random(seed))
    with nullcontext() if kind in ("tensor", "setting") else suppress(dhd.DhdError):
        assert_gives(attach(saved), net, *scaling)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", [2, 4])
def test_a_whole_model_keeps_the_layers_that_were_put_into_it(attach, protocol, tmp_path):
    torch.manual_seed(0)
    net = torchvision.models.shufflenet_v2_x0_5()
    head = {"a": nn.Linear(1024, 8, bias=False), "b": nn.ReLU(), "c": nn.Dropout(), "d": nn.Linear(8, 3)}
    net.conv1[0], net.maxpool = nn.Conv2d(3, 24, 5, 2, 2), nn.Identity()
    net.fc = nn.Sequential(OrderedDict(head, e=nn.LogSoftmax(1)))
    net.class_to_idx = {"paper": 2, "glass": 0, "metal": 1}
    attach(nn.DataParallel(lively(net)), "shufflenet_v2_x0_5", protocol, classes=None).save(tmp_path / "m.dhd")
    model = dhd.load(tmp_path / "m.dhd")
    assert model.classes == CLASSES
    assert_gives(model, net.eval())


def test_a_whole_sequential_needs_no_name(tmp_path):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Conv2d(3, 4, 4, 4), nn.BatchNorm2d(4), nn.GELU(), nn.Flatten(), nn.Linear(256, 3)).eval()
    torch.save({"model": net, "img_size": 32, "mean": USUAL[0], "std": USUAL[1], "classes": CLASSES}, tmp_path / "w.pt")
    dhd.attach(tmp_path / "w.pt").save(tmp_path / "m.dhd")
    assert_gives(dhd.load(tmp_path / "m.dhd"), net)


@pytest.mark.slow
def test_torchscript_is_checked_against_its_own_answers(attach):
    net = small()
    assert_gives(attach(torch.jit.script(net)), net, *HALVES)
    assert_gives(attach(torch.jit.trace(nn.Sequential(net, nn.Softmax(1)), pixels())), net, *HALVES)
    with pytest.raises(dhd.DhdError, match="gives other answers"):
        attach(torch.jit.trace(nn.Sequential(transforms.Normalize(*USUAL), net), pixels()))


class Writing(nn.Module):
    def __init__(self, path):
        super().__init__()
        self.path, self.fc = path, nn.Linear(3, 3)

    def forward(self, images):
        torch.save(images, self.path)
        return self.fc(images.mean((2, 3)))


@pytest.mark.parametrize("protocol", [2, 5])
def test_nothing_in_a_file_touches_the_machine(attach, protocol, tmp_path):
    class Making:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "touched"),)

    attach({"model": small().state_dict(), "hook": Making()}, protocol=protocol)
    with pytest.raises(dhd.DhdError, match="aten::save, which is not run"):
        attach(torch.jit.script(Writing(str(tmp_path / "touched"))))
    assert not (tmp_path / "touched").exists()


@pytest.mark.slow
def test_one_of_several_sets_of_weights_is_chosen_by_its_key(attach):
    net, other = small(), small()
    other.fc.weight.data *= -1
    first, second = net.state_dict(), other.state_dict()
    for saved, key in (
        ({"model": second, "ema": {"decay": 0.9, "module": first}}, "ema"),
        ({"state_dict": prefixed("net.", other) | prefixed("ema.module.", net)}, "state_dict.ema"),
        ({"state_dict": second, "callbacks": {"EMA": {"weights": first}}}, "callbacks"),
        ({"model": first, "ema": {"shadow_params": [*other.parameters()]}}, "model"),
    ):
        with pytest.raises(dhd.DhdError, match=f"--weights-key.* {key}[.,]"):
            attach(saved)
        assert_gives(attach(saved, weights_key=key), net, *HALVES)
    assert_gives(attach({"state_dict": second, "state_dict_ema": first}), net, *HALVES)
    assert_gives(attach({"last": first, "best": copy.deepcopy(first), "confusion": torch.eye(3)}), net, *HALVES)
    with pytest.raises(dhd.DhdError, match=r"no weights under 'ema'\. It has model"):
        attach({"model": first}, weights_key="ema")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notes", "name", "message"),
    [
        ({"arch": "tf_efficientnet_b0"}, "efficientnet_b0", "says that it is a tf_efficientnet_b0"),
        ({}, "inception_v3", "transform_input"),
        ({"interpolation": "nearest"}, "test_resnet", "saved interpolation. Give --interpolation"),
        ({"args": {"crop_mode": "border"}}, "test_resnet", "saved crop_mode. Give --size"),
        ({"transform": transforms.Normalize(*USUAL)}, "test_resnet", "saved transform. Give --size and --mean"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(attach, notes, name, message):
    with pytest.raises(dhd.DhdError, match=message):
        attach({"state_dict": small().state_dict(), **notes}, name, size=None)


def test_your_own_module_is_told_of_a_saved_mean(attach):
    net = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 3))
    saved = {"model": net.state_dict(), "hyper_parameters": {"mean": USUAL[0], "std": USUAL[1], "img_size": 32}}
    with pytest.raises(dhd.DhdError, match="Give them as --mean and --std"):
        attach(saved, net)
    assert_gives(attach(saved, net, size=None, mean=USUAL[0], std=USUAL[1]), net)


MMPRETRAIN = """
data_preprocessor = dict(mean=[51, 102, 153], std=[25.5, 25.5, 25.5], to_rgb=True)
model = dict(
    backbone=dict(depth=18, style='pytorch', type='ResNet'), neck=dict(type='GlobalAveragePooling'),
    head=dict(num_classes=3, type='LinearClsHead'), type='ImageClassifier')
test_pipeline = [
    dict(type='LoadImageFromFile'), dict(edge='short', scale=40, type='ResizeEdge'),
    dict(crop_size=32, type='CenterCrop')]
"""


@pytest.mark.slow
def test_mmpretrains_resnet_comes_with_its_configuration(attach):
    torch.manual_seed(0)
    net = lively(torchvision.models.resnet18(num_classes=3), *(scaling := ((0.2, 0.4, 0.6), (0.1,) * 3)))
    state = {name.replace("backbone.fc", "head.fc"): value for name, value in prefixed("backbone.", net).items()}
    saved = {"meta": {"cfg": MMPRETRAIN, "dataset_meta": {"classes": CLASSES}}, "state_dict": state}
    model = attach(saved, "resnet18", classes=None, size=None)
    assert (model.classes, model.preprocessing.size, model.preprocessing.crop) == (CLASSES, 40, (32, 32))
    assert_gives(attach(saved, "resnet18"), net, *scaling)
    saved["meta"]["cfg"] = MMPRETRAIN.replace("'pytorch'", "'caffe'")
    with pytest.raises(dhd.DhdError, match="style='caffe'"):
        attach(saved, "resnet18")


def test_a_changed_head_is_told_a_way_that_works(attach):
    net = small()
    net.fc = nn.Sequential(nn.Linear(net.num_features, 8), nn.ReLU(), nn.Linear(8, 3), nn.LogSoftmax(1))
    with pytest.raises(dhd.DhdError, match="build it with --module"):
        attach(net.state_dict())
    assert_gives(attach(net.state_dict(), None, module=lambda: net), net, *HALVES)


def test_other_frameworks_are_told_their_way_in(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    for name in "m.onnx", "m.keras", "m.h5":
        (tmp_path / name).touch()
    torch.save({"model": argparse.Namespace()}, tmp_path / "yolo.pt")
    rewritten(tmp_path / "yolo.pt", b"argparse\nNamespace", b"ultralytics.nn.tasks\nClassificationModel")
    for name in "m.onnx", "m.keras", "m.h5", "yolo.pt", "":
        for given in {"features": tmp_path / name}, {"features": "resnet18", "weights": tmp_path / name}:
            with pytest.raises(dhd.DhdError, match="dhd distil" if name else "merge_and_unload"):
                dhd.attach(**given)


def rewritten(path, old, new):
    with zipfile.ZipFile(path) as archive:
        records = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in records.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.slow
def test_a_hugging_face_folder_with_a_layer_too_many_is_refused(tmp_path):
    save_classifier("vit", tmp_path)
    state = safetensors.torch.load_file(tmp_path / "model.safetensors") | {"neck.weight": torch.eye(16)}
    safetensors.torch.save_file(state, tmp_path / "model.safetensors")
    with pytest.raises(dhd.DhdError, match=r"no place for its neck\.weight"):
        dhd.attach(tmp_path)


@pytest.mark.slow
def test_siglip_reads_class_names_in_lower_case(tmp_path):
    save_matcher(tmp_path)  # For its tokenizer, which knows no capitals.
    text = LAYERS | {"vocab_size": 11, "max_position_embeddings": 8}
    transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=VIT)).save_pretrained(tmp_path)
    lower, upper = (dhd.attach(tmp_path, classes=names) for names in ("glass,metal", "Glass,METAL"))
    assert upper.classes == ["Glass", "METAL"]
    assert np.array_equal(upper.predict(IMAGES).probabilities, lower.predict(IMAGES).probabilities)
