import socket
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import timm
import torch

import dhd
from dhd.model.file.container import read_container, write_container
from dhd.model.file.contents import describe_file


def rewrite(path, change):
    """With a checksum that fits, as a faulty writer would leave it."""
    record, tensors = read_container(path)
    change(record, tensors)
    write_container(path, record, tensors)


def swap(path, old, new):
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("opened a connection"))
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: pytest.fail("looked up a host"))


@pytest.fixture
def timm_model(printed, monkeypatch):
    create = timm.create_model
    with monkeypatch.context() as patch:
        patch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, **options))
        return dhd.train(printed, backbone="test_resnet", size=32, epochs=1, fine_tune=True)


@pytest.mark.parametrize("kind", ["model", "adapted", "frozen_model", "timm_model"])
def test_a_model_comes_back_whole(kind, request, tmp_path, handwritten, same_weights, offline):
    model = request.getfixturevalue(kind)
    assert model.save(tmp_path / "m.dhd") == 40
    state = torch.get_rng_state()
    loaded = dhd.load(tmp_path / "m.dhd")
    assert torch.equal(state, torch.get_rng_state())
    assert same_weights(model, loaded)
    assert loaded.info() == model.info() == describe_file(tmp_path / "m.dhd")
    ours, theirs = (one.predict(handwritten[0][:20]) for one in (model, loaded))
    np.testing.assert_allclose(ours.probabilities, theirs.probabilities, atol=1e-6)
    np.testing.assert_allclose(ours.drift, theirs.drift, atol=1e-5)
    loaded.save(tmp_path / "again.dhd")
    assert (tmp_path / "again.dhd").read_bytes() == (tmp_path / "m.dhd").read_bytes()


def test_a_file_names_no_path(frozen_model, hub_folder, tmp_path):
    frozen_model.save(tmp_path / "m.dhd")
    assert str(hub_folder.parent).encode() not in (tmp_path / "m.dhd").read_bytes()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(b""), "is not a .dhd model"),
        (lambda path: path.write_text("a,b\n1,2\n"), "is not a .dhd model"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "cut off"),
        (lambda path: path.write_bytes(path.read_bytes()[:100]), "cut off"),
        (flip_a_bit, "contents have changed"),
        (lambda path: swap(path, b"checksum", b"checksun"), "is damaged"),
        (lambda path: swap(path, b"bilinear", b"bicubic!"), "contents have changed"),
        (lambda path: path.write_bytes((2**24 + 1).to_bytes(8, "little") + b"{"), "header of 16,777,217 bytes"),
        (lambda path: torch.save({"weight": torch.ones(1)}, path), "is not a .dhd model"),
        (lambda path: safetensors.torch.save_file({}, path, {"dhd": "[" * 10**5}), "is damaged"),
        (lambda path: rewrite(path, lambda record, _: record.update(classes=[""] * 10_001)), "limit is 10,000"),
        (lambda path: rewrite(path, lambda record, _: record.update(classes=[*"0012"])), "different names"),
        (lambda path: rewrite(path, lambda record, _: record.update(architecture=7)), "is damaged"),
        (lambda path: rewrite(path, lambda record, _: record["preprocessing"].update(window=[9, 9])), "window"),
        (lambda path: safetensors.torch.save_file({"weight": torch.ones(1)}, path), "is not a .dhd model"),
        (lambda path: rewrite(path, lambda record, _: record.update(format_version=99)), "Upgrade dhd"),
        (lambda path: rewrite(path, lambda _, tensors: tensors.pop("memory.labels")), "is damaged"),
        (lambda path: rewrite(path, lambda record, _: record["classes"].pop()), "is damaged"),
        (lambda path: path.unlink(), "no such file"),
    ],
)
def test_a_file_that_is_no_model_is_named_with_the_cause(model, tmp_path, damage, message):
    model.save(tmp_path / "m.dhd")
    damage(tmp_path / "m.dhd")
    with pytest.raises(dhd.DhdError, match=f"m.dhd: .*{message}"):
        dhd.load(tmp_path / "m.dhd")


def test_a_whole_file_with_a_name_in_an_old_encoding_is_not_called_damaged(model, tmp_path):
    model.save(tmp_path / "caf\udce9.dhd")
    with pytest.raises(dhd.DhdError, match="its path is not UTF-8"):
        dhd.load(tmp_path / "caf\udce9.dhd")


def with_architecture(model, path, library, config):
    model.save(path)
    rewrite(path, lambda record, _: record["architecture"].update(library=library, config=config))
    return path


def hub_config(**settings):
    return {"settings": settings, "has_pooler": True, "resized": False}


@pytest.mark.parametrize(
    ("library", "config", "message"),
    [
        ("small", {"shape": [10**9, 1], "standardise": False}, "the limit is 1,048,576"),
        ("small", {"shape": [1e300, 1], "standardise": False}, "far larger than its weights"),
        ("timm", {"name": "vit_giant_patch14_224", "options": {}}, "far larger than its weights"),
        ("timm", {"name": "test_vit", "options": {"img_size": [10**6] * 2}}, "far larger than its weights"),
        ("transformers", hub_config(model_type="dinov2", hidden_size=12 * 2**16), "far larger than its weights"),
        ("transformers", hub_config(model_type="vit", hidden_size=12, num_hidden_layers=10**6), "far larger"),
        ("transformers", hub_config(model_type="vit", num_labels=10**9), "the limit is 1,048,576"),
        ("transformers", hub_config(model_type="vit", patch_size=0), "is damaged"),
        ("os", {}, "is damaged"),
    ],
)
def test_an_absurd_architecture_is_refused_before_it_is_built(model, tmp_path, library, config, message):
    with pytest.raises(dhd.DhdError, match=f"m.dhd: .*{message}"):
        dhd.load(with_architecture(model, tmp_path / "m.dhd", library, config))


@pytest.mark.parametrize(
    ("library", "config"),
    [
        ("timm", {"name": "hf-hub:some/model", "options": {}}),
        ("timm", {"name": "test_resnet", "options": {"checkpoint_path": "other.pt"}}),
        ("transformers", hub_config(model_type="timm_wrapper", architecture="hf-hub:some/model")),
        ("transformers", hub_config(model_type="detr", backbone="some/model", use_timm_backbone=False)),
        (
            "transformers",
            hub_config(model_type="timm_wrapper", architecture="test_vit", model_args={"checkpoint_path": "other.pt"}),
        ),
    ],
)
def test_a_file_cannot_have_anything_fetched_or_unpickled(model, tmp_path, monkeypatch, offline, library, config):
    monkeypatch.chdir(tmp_path)
    Path("other.pt").touch()
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("read another file"))
    with pytest.raises(dhd.DhdError, match="is damaged"):
        dhd.load(with_architecture(model, tmp_path / "m.dhd", library, config))


def test_a_failed_write_leaves_the_old_file(model, tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    (tmp_path / "m.dhd").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(dhd.DhdError, match="No space left"):
        model.save(tmp_path / "m.dhd")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m.dhd", "old")]
