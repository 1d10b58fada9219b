"""Pretrained backbones, with random weights, against their own libraries."""

import json
from dataclasses import asdict

import numpy as np
import pytest
import safetensors.torch
import timm
import torch
import transformers
from PIL import Image

from dhd.errors import DhdError
from dhd.model.backbones import Architecture, pretrained_backbone
from dhd.model.backbones.fetched import as_input

IMAGE = Image.fromarray((np.random.default_rng(1).random((32, 32, 3)) * (90, 255, 170)).astype(np.uint8))
SIDES = {"height": 32, "width": 32}
LAYERS = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
VIT = LAYERS | {"image_size": 32, "patch_size": 8}
TEXT = LAYERS | {"vocab_size": 8}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
EFFICIENT = {"width_coefficient": 0.1, "depth_coefficient": 0.1, "hidden_dim": 128, "initializer_range": 0.3}


def pooled(output):
    return output.pooler_output.flatten(1)


def class_token(output):
    return output.last_hidden_state[:, 0]


# The class that is saved, its settings, its processor, and the features as the library's documentation takes them.
FAMILIES = {
    "dinov2": ("Dinov2Model", VIT, "Bit", class_token),
    "vit": ("ViTForImageClassification", VIT, "ViT", class_token),
    "vit_mae": ("ViTMAEModel", VIT, "ViT", class_token),
    "ijepa": ("IJepaModel", VIT, "ViT", lambda output: output.last_hidden_state.mean(1)),
    "beit": ("BeitForImageClassification", VIT, "Beit", pooled),
    "clip": ("CLIPModel", {"vision_config": VIT, "text_config": TEXT}, "CLIP", pooled),
    "siglip": ("SiglipModel", {"vision_config": VIT, "text_config": TEXT}, "Siglip", pooled),
    "swin": (
        "SwinModel",
        {"image_size": 32, "embed_dim": 8, "depths": [1], "num_heads": [2], "window_size": 4},
        "ViT",
        pooled,
    ),
    "resnet": ("ResNetForImageClassification", STAGES | {"embedding_size": 8}, "ConvNext", pooled),
    "convnext": ("ConvNextModel", STAGES | {"num_stages": 2}, "ConvNext", pooled),
    "efficientnet": ("EfficientNetModel", EFFICIENT, "EfficientNet", pooled),
    "mobilevit": (
        "MobileViTModel",
        {"hidden_sizes": [8] * 3, "neck_hidden_sizes": [8] * 7, "initializer_range": 0.3},
        "MobileViT",
        pooled,
    ),
    "cvt": (
        "CvtModel",
        {"embed_dim": [8] * 3, "num_heads": [1] * 3, "depth": [1, 2, 3]},
        "ConvNext",
        lambda output: output.cls_token_value[:, 0],
    ),
}


def save(folder, family):
    kind, settings, processor, _ = FAMILIES[family]
    torch.manual_seed(0)
    model = getattr(transformers, kind)(transformers.AutoConfig.for_model(family, **settings))
    # Untrained statistics would let the signal die out, and any input give the same features.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.reset_parameters()
            layer.momentum = None
    getattr(model, "vision_model", model).train()(pixel_values=torch.rand(8, 3, 32, 32))
    model.save_pretrained(folder)
    size = {"shortest_edge": 32} if processor == "ConvNext" else SIDES
    getattr(transformers, f"{processor}ImageProcessor")(size=size, crop_size=SIDES).save_pretrained(folder)
    return str(folder)


@torch.no_grad()
def features(name, size=None, image=IMAGE):
    """Through a rebuilt backbone, as from a model's file."""
    module, architecture, preprocessing = pretrained_backbone(name, size)
    rebuilt = Architecture(**json.loads(json.dumps(asdict(architecture)))).rebuild().eval()
    rebuilt.load_state_dict(module.state_dict())
    return rebuilt(as_input(image, preprocessing))


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_features_are_the_librarys_own(tmp_path, family):
    folder, changes = save(tmp_path, family), {"mask_ratio": 0.0} if family == "vit_mae" else {}
    model, processor = (
        transformers.AutoModel.from_pretrained(folder, **changes),
        transformers.AutoImageProcessor.from_pretrained(folder),
    )
    pixels = processor(IMAGE, do_resize=False, return_tensors="pt").pixel_values
    expected, swapped = (
        FAMILIES[family][3](getattr(model, "vision_model", model)(one)) for one in (pixels, pixels.flip(1))
    )
    assert (features(folder) - expected).norm() < 0.01 * (swapped - expected).norm()


def test_a_masked_autoencoder_draws_no_random_numbers_at_any_size(tmp_path):
    module, _, _ = pretrained_backbone(save(tmp_path, "vit_mae"), (48, 48))
    state = torch.get_rng_state()
    assert module(torch.ones(2, 3, 48, 48)).shape == (2, 16)
    assert torch.equal(state, torch.get_rng_state())


def test_features_that_differ_are_refused(tmp_path, monkeypatch):
    folder, process = save(tmp_path, "vit"), transformers.ViTImageProcessor.preprocess

    def cubed(*arguments, **options):
        return {"pixel_values": process(*arguments, **options)["pixel_values"] ** 3}

    monkeypatch.setattr(transformers.ViTImageProcessor, "preprocess", cubed)
    with pytest.raises(DhdError, match="would differ from those of its own library"):
        pretrained_backbone(folder, None)


def rename_weights(folder, rename):
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    renamed = {rename(name): weight.clone() for name, weight in weights.items()}
    safetensors.torch.save_file(renamed, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize("family", ["dinov2", "clip"])
@pytest.mark.parametrize("rename", ["module.{}".format, lambda name: name.replace("embeddings.", "embedding.")])
def test_missing_weights_are_an_error(tmp_path, family, rename):
    save(tmp_path, family)
    rename_weights(tmp_path, rename)
    with pytest.raises(DhdError, match=r"its files lack \d+ of its weights, such as"):
        pretrained_backbone(str(tmp_path), None)


def test_no_kernel_comes_from_the_hub(hub_folder, monkeypatch):
    asked = []
    monkeypatch.setattr(transformers.PreTrainedModel, "set_use_kernels", lambda _, use, *__, **___: asked.append(use))
    pretrained_backbone(str(hub_folder), None)
    assert set(asked) == {False}


@pytest.mark.parametrize(("name", "size"), [("test_resnet", (32, 32)), ("test_vit", None)])
@torch.no_grad()
def test_a_timm_folder(tmp_path, name, size):
    model = timm.create_model(name, num_classes=3, pretrained_cfg_overlay={"mean": (0.1, 0.2, 0.3)}).eval()
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    image = IMAGE.resize(size or (160, 160))
    pixels = (torch.tensor(np.array(image)) / 255 - torch.tensor([0.1, 0.2, 0.3])) / 0.5
    expected = model.forward_head(model.forward_features(pixels.permute(2, 0, 1)[None]), pre_logits=True)
    torch.testing.assert_close(features(str(tmp_path), size, image), expected, atol=1e-4, rtol=1e-3)
    rename_weights(tmp_path, "net.{}".format)
    with pytest.raises(DhdError, match="Missing key"):
        pretrained_backbone(str(tmp_path), size)


def test_a_folder_that_is_no_vision_model_is_named(tmp_path):
    transformers.BertModel(transformers.BertConfig(**TEXT)).save_pretrained(tmp_path)
    with pytest.raises(DhdError, match="cannot be loaded as a pretrained vision model"):
        pretrained_backbone(str(tmp_path), None)
