"""A file opens under other versions of the libraries, and only while the code computes what it did."""

import json
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn

import dhd
from dhd.model.backbones import pretrained_backbone
from dhd.model.file.contents import Contents
from tests.model.libraries.write import IMAGES

# transformers 5.17 has other names for DINOv2's weights.
FILES = sorted(Path(__file__).parent.glob("*.dhd"))


@pytest.mark.slow
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_file_from_older_libraries_predicts_as_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert np.ptp(expected, axis=0).max() > 0.01
    np.testing.assert_allclose(dhd.load(path).predict(IMAGES).probabilities, expected, atol=1e-4)


@pytest.mark.slow
def test_a_name_that_timm_has_given_up_still_opens(tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
    assert pretrained_backbone("tf_efficientnet_b0_ap", (32, 32))[2].mean == (0.5, 0.5, 0.5)
    torch.save(create("tf_efficientnet_b0", num_classes=2).state_dict(), tmp_path / "w.pt")
    model = dhd.attach("tf_efficientnet_b0_ap", weights=tmp_path / "w.pt", classes="a,b", size=32)
    assert model.preprocessing.mean == (0.5, 0.5, 0.5)
    model.encoder.architecture.config["name"] = "tf_efficientnet_b0_ap"
    model.save(tmp_path / "m.dhd")
    assert dhd.load(tmp_path / "m.dhd").id == model.id


def own(first=nn.ReLU, pool=nn.AdaptiveAvgPool2d, last=nn.Tanh):
    torch.manual_seed(0)
    features = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), first(), pool(2), nn.Flatten())
    return features, nn.Sequential(nn.Linear(24, 8), last(), nn.Linear(8, 3))


@pytest.mark.parametrize("edit", [{"first": nn.GELU}, {"pool": nn.AdaptiveMaxPool2d}, {"last": nn.ReLU}], ids=str)
def test_an_edited_module_is_refused(edit, tmp_path):
    dhd.attach(*own(), classes="xyz", size=8).save(tmp_path / "m.dhd")
    with pytest.raises(dhd.DhdError, match=r"does not fit the given modules.*trial image"):
        dhd.load(tmp_path / "m.dhd", own(**edit))


def test_the_trial_follows_the_weights_and_changes_nothing(tmp_path):
    model = dhd.attach(*own(), classes="xyz", size=8)
    model.save(tmp_path / "m.dhd")
    model.network.train().encoder.backbone.module[0].weight.data *= 2
    before = model.id
    with torch.autocast("cpu"):
        model.save(tmp_path / "m.dhd")
    assert model.network.encoder.backbone.module[1].training
    assert dhd.load(tmp_path / "m.dhd", own).id == model.id == before


def test_another_machines_rounding_passes(tmp_path):
    dhd.attach(*own(), classes="xyz", size=8).save(tmp_path / "m.dhd")
    contents = Contents.read(tmp_path / "m.dhd")
    contents.groups["trial"] = {name: value * 1.001 for name, value in contents.groups["trial"].items()}
    contents.write(tmp_path / "m.dhd")
    assert dhd.load(tmp_path / "m.dhd", own).classes == ["x", "y", "z"]


def test_a_module_that_draws_random_numbers_still_opens(tmp_path):
    class Unsure(nn.Module):
        def forward(self, rows):
            return nn.functional.dropout(rows)

    dhd.attach(*own(Unsure), classes="xyz", size=8).save(tmp_path / "m.dhd")
    torch.manual_seed(1)
    assert dhd.load(tmp_path / "m.dhd", own(Unsure)).classes == ["x", "y", "z"]
