import csv
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

import dhd
from dhd.cli import main

pytestmark = pytest.mark.slow

FACTORY = """
import torch, torchvision

def build():
    resnet = torchvision.models.resnet.ResNet(torchvision.models.resnet.BasicBlock, [1, 1, 1, 1], num_classes=4)
    classifier, resnet.fc = resnet.fc, torch.nn.Identity()
    return resnet, classifier
"""


@pytest.fixture
def run(capfd, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["dhd", *line.split()])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in line else SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def files(tmp_path, model, printed, handwritten, save_folders):
    model.save(tmp_path / "m.dhd")
    save_folders(tmp_path / "source", *(part[:40] for part in printed))
    np.savez(tmp_path / "target.npz", images=handwritten[0], labels=handwritten[1])


def test_the_whole_job(run, files, tmp_path):
    trained = run("train source --out new/m.dhd --epochs 1 --size 12x10 --augment affine,flip --memory 3 --json")
    assert (trained["images"], trained["augment"]) == (12, ["affine", "flip"])
    assert trained["preprocessing"]["size"] == [12, 10]
    assert "It holds 12 images" in run("info new/m.dhd").out

    adapted = run(
        "adapt m.dhd target.npz --out n.dhd --steps 6 --set gamma=0.5 --no-select --labelled target.npz --json"
    )
    assert adapted["history"][-1]["settings"]["gamma"] == 0.5
    scores = run("evaluate n.dhd target.npz --json")
    assert scores == adapted["verdict"]["labelled"]["after"]
    assert {"accuracy", "mean_class_accuracy", "n", "per_class"} <= scores.keys()

    assert run("export n.dhd --out deploy --json")["difference"] < 1e-3
    assert run("evaluate deploy/model.onnx target.npz --json")["accuracy"] == scores["accuracy"]
    run("predict deploy/model.onnx source --out p.csv --probabilities")
    with (tmp_path / "p.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert list(rows[0]) == ["image", "label", "confidence", "drift", "p_0", "p_1", "p_2", "p_3"]
    expected = dhd.load("n.dhd").predict("source")
    assert [(row["image"], row["label"]) for row in rows] == list(zip(expected.images, expected.labels, strict=True))


def test_adapt_ends_with_its_verdict_in_words(run, files):
    text = run("adapt m.dhd target.npz --out n.dhd --steps 4 --no-select --labelled target.npz").out
    for words in ("Verdict: ", "predictions changed", "Mean drift", "8 check images", "95% interval", "threshold"):
        assert words in text
    assert text.endswith("Saved n.dhd. It holds 40 images.\n")


@pytest.mark.parametrize(
    ("line", "names", "cause"),
    [
        ("train nowhere --out kept", "nowhere", "exist"),
        ("train empty --out kept", "empty", "no images"),
        ("train source/1 --out kept", "source/1", "label"),
        ("train lonely --out kept", "lonely", "only one class"),
        ("train broken --out kept --epochs 1", "bad.png", "image"),
        ("adapt m.dhd broken --out kept --steps 1", "bad.png", "image"),
        ("adapt m.dhd target.npz --out kept --steps 30 --set lr=1e30", "target.npz", "no longer finite"),
        ("adapt m.dhd target.npz --out kept --labelled lonely", "lonely", "does not know"),
        ("adapt target.npz target.npz --out kept", "target.npz", "not a .dhd model"),
        ("adapt m.dhd target.npz --out target.npz", "target.npz", "an input too"),
        ("adapt m.dhd target.npz --out kept/n.dhd", "kept/n.dhd", "cannot be written"),
        ("evaluate m.dhd lonely", "'cat'", "does not know"),
        ("evaluate m.dhd source --module nowhere:build", "nowhere:build", "package:factory"),
        ("predict m.dhd broken --out kept", "bad.png", "image"),
        ("predict missing.onnx source --out kept", "missing.onnx", "exist"),
        ("export m.dhd --out kept", "kept", "is a file"),
        ("export m.dhd --out deploy --format tflite", "tflite", "Choose from"),
        ("info kept", "kept", "not a .dhd model"),
    ],
)
def test_a_mistake_is_one_message_and_writes_nothing(run, files, printed, save_folders, tmp_path, line, names, cause):
    (tmp_path / "empty").mkdir()
    (tmp_path / "kept").write_text("old")
    save_folders(tmp_path / "lonely", printed[0][:3], ["cat"] * 3)
    save_folders(tmp_path / "broken", printed[0][:4], printed[1][:4]).joinpath("0", "bad.png").write_text("no image")
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}
    result = run(line, status=2)
    assert result.out == ""
    assert result.err.count("\n") == 1
    assert names in result.err
    assert cause in result.err
    assert {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")} == before


@pytest.mark.filterwarnings("ignore:.*source accuracy is only")
def test_a_torchvision_resnet_attaches_then_adapts_and_exports(run, files, tmp_path, printed):
    (tmp_path / "my_resnet.py").write_text(FACTORY)
    namespace = {}
    exec(FACTORY, namespace)
    torch.manual_seed(0)
    features, classifier = (module.eval() for module in namespace["build"]())
    mean, std = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
    model = dhd.attach(features, classifier, "source", size=36, crop=32, mean=mean, std=std)
    images = torch.from_numpy(printed[0][:6, :, 4:])[:, None].expand(-1, 3, -1, -1)
    transform = v2.Compose([v2.Resize(36), v2.CenterCrop(32), v2.Normalize(mean, std)])
    expected = classifier(features(transform(images / 255))).softmax(1).detach()
    np.testing.assert_allclose(model.predict(images).probabilities, expected, atol=1e-5)

    model.save("resnet.dhd")
    assert "--module" in run("adapt resnet.dhd target.npz --out n.dhd", status=2).err
    run("adapt resnet.dhd target.npz --out n.dhd --steps 5 --no-select --module my_resnet:build")
    assert run("export n.dhd --out deploy --module my_resnet:build --json")["difference"] < 1e-3


def test_info_checks_the_installed_kernels(run):
    assert run("info --json")["checks"]["cpu"]["passed"]
    assert "match the reference" in run("info").out


def test_help_and_onnx_prediction_import_no_torch():
    code = "import sys, dhd.cli, dhd.model.onnx_model; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_demo(run, tmp_path):
    result = run("demo --out shown --json")
    assert result["accuracy_before"] + 0.05 < result["accuracy_after"] >= 0.85
    assert result["accuracy_onnx"] == pytest.approx(result["accuracy_after"], abs=0.002)
    assert sorted(path.name for path in (tmp_path / "shown").iterdir()) == [
        "adapted.dhd", "demo.png", "discriminators.onnx", "model-card-onnx.md", "model.onnx", "source.dhd",
    ]  # fmt: skip
