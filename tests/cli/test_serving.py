"""`export`, and the commands that take its ONNX file, beside the same commands on the `.dhd` file."""

import csv
import json
import re
import subprocess
import sys
import tomllib
from contextlib import chdir
from hashlib import sha256

import numpy as np
import onnx
import pytest
from PIL import Image
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from tests.shell import ROOT

pytestmark = pytest.mark.slow

ONNX = "deploy/model.onnx"


def run(line, stdin=None):
    return CliRunner().invoke(app, line.split(), stdin, catch_exceptions=False)


def table(path):
    with path.open(newline="") as stream:
        return list(csv.DictReader(stream))


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, printed):
    """A model of 12-bit scans, its export, and scans of mixed sizes that another machine's list names."""
    folder, scans = tmp_path_factory.mktemp("serving"), printed[0].astype(np.uint16) * 16
    model = dhd.train((scans, printed[1]), epochs=6, size=16, augment="none", window=(0, 4095), device="cpu")
    model.save(folder / "m.dhd")
    dhd.export(model, folder / "deploy")
    lines = ["path,label"]
    (folder / "scans").mkdir()
    for index, (scan, label) in enumerate(zip(scans[:70], printed[1], strict=False)):
        Image.fromarray(scan.repeat(1 + index // 3 % 2, 0)).save(folder / "scans" / f"{index}.png")
        lines.append(f"/elsewhere/scans/{index}.png,{label}")
    (folder / "scans" / "7.png").write_text("broken")
    (folder / "list.csv").write_text("\n".join(lines))
    return folder


@pytest.fixture
def folder(prepared):
    with chdir(prepared):
        yield prepared


@pytest.mark.filterwarnings("ignore:Skipped")
def test_the_onnx_file_answers_as_the_model_does(folder):
    data, results = "list.csv --root . --skip-bad --device cpu --json", []
    for model in "m.dhd", ONNX:
        commands = [run(f"predict {model} {data} --out p.csv"), run(f"evaluate {model} {data}")]
        assert all(("CPUExecutionProvider" in command.stderr) == (model == ONNX) for command in commands)
        results.append((table(folder / "p.csv"), json.loads(commands[1].stdout), run(f"drift {model} {data}")))
    (rows, scores, drift), (onnx_rows, onnx_scores, onnx_drift) = results
    assert (len(rows), scores["n"]) == (69, 69)
    assert onnx_scores["accuracy"] == scores["accuracy"] > 0.8
    for ours, theirs in zip(rows, onnx_rows, strict=True):
        assert (ours["image"], ours["label"]) == (theirs["image"], theirs["label"])
        for column in "confidence", "drift":
            assert float(ours[column]) == pytest.approx(float(theirs[column]), abs=2e-3)
    for key in "score", "threshold":
        assert json.loads(onnx_drift.stdout)[key] == pytest.approx(json.loads(drift.stdout)[key], abs=1e-3)


def test_reports_and_the_history_need_the_onnx_file_alone(folder):
    data = "list.csv --root . --skip-bad"
    lines = [
        f"drift {ONNX} {data} --history history.csv --report drift.html",
        f"evaluate {ONNX} {data} --against {ONNX} --report scores.html",
    ]
    code = f"""
import sys
from dhd.cli import app
for line in {lines}:
    app(line.split(), standalone_mode=False)
assert "torch" not in sys.modules and "onnx" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [row["n"] for row in table(folder / "history.csv")] == ["69"]
    name = f"model.onnx (id {dhd.load('m.dhd').id})"
    assert all(name in (folder / page).read_text(encoding="utf-8") for page in ("drift.html", "scores.html"))


def test_the_small_install_serves_with_its_own_dependencies(folder, tmp_path):
    whole, small = (tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in (".", "serving"))
    assert (small["name"], small["version"]) == (whole["name"], whole["version"] + "+serving")
    needs = [{one.partition(";")[0] for one in project["dependencies"]} for project in (whole, small)]
    assert {*needs[1], *small["optional-dependencies"]["reports"]} <= needs[0]
    modules = {"scikit-learn": "sklearn", "protobuf": "google"}
    absent = [modules.get(name, name) for name in (re.match(r"[\w-]+", one)[0] for one in needs[0] - needs[1])]
    absent += ["dhd_kernels", "dhd.data._distort", "dhd.model._integer_linear"]
    (tmp_path / "dhd_adapt-0.dist-info").mkdir()
    (tmp_path / "dhd_adapt-0.dist-info" / "METADATA").write_text(f"Name: dhd-adapt\nVersion: {small['version']}\n")
    data = f"{ONNX} list.csv --root . --skip-bad"
    code = f"""
import sys
sys.modules.update(dict.fromkeys({absent}))
sys.path.insert(0, {str(tmp_path)!r})
from dhd.cli import app, main
for line in "info", "info {ONNX}", "predict {data}", "drift {data} --history {tmp_path / "history.csv"}":
    app(line.split(), standalone_mode=False)
import pathlib, pickle, dhd
from dhd.model.onnx_model import OnnxModel
sent = pickle.loads(pickle.dumps(OnnxModel({ONNX!r})))
print("Batch:", *dhd.BatchPredictor(sent)({{"image": [pathlib.Path("scans/0.png").read_bytes()]}})["label"])
main()
"""
    result = subprocess.run([sys.executable, "-c", code, "info", "m.dhd"], capture_output=True, text=True)
    assert result.returncode == 2, result.stderr
    assert "This is the small install" in result.stderr
    assert all(words in result.stdout for words in ("+serving", "4 classes", "69.png,", "the mean drift of 69 images"))
    assert f"Batch: {dhd.predict('m.dhd', 'scans/0.png').labels[0]}" in result.stdout


def test_the_onnx_file_says_what_it_is(folder):
    ours, theirs = (json.loads(run(f"info {model} --json").stdout) for model in ("m.dhd", ONNX))
    assert theirs.pop("exported") >= ours["date"]
    assert theirs.items() <= ours.items()
    assert f"Model {ours['id']}" in run(f"info {ONNX}").stdout
    older = onnx.load(ONNX)
    older.metadata_props.remove(next(entry for entry in older.metadata_props if entry.key == "about"))
    onnx.save(older, "older.onnx")
    assert run("info older.onnx").stdout.startswith(f"Model {sha256(older.SerializeToString()).hexdigest()[:12]}, wr")


@pytest.mark.parametrize("model", ["m.dhd", ONNX])
def test_predict_in_a_pipe(folder, model, monkeypatch):
    monkeypatch.setattr("dhd.cli.predict._PATHS_AT_ONCE", 2)
    paths, line = "".join(f"scans/{index}.png\n" for index in (2, 0, 1)), f"predict {model} - --probabilities"
    run(f"{line} --out piped.csv", paths)
    assert run(line, paths).stdout_bytes == (folder / "piped.csv").read_bytes()
    rows, printed = table(folder / "piped.csv"), json.loads(run(f"{line} --json", paths).stdout)["predictions"]
    assert [row["image"] for row in rows] == [row["image"] for row in printed] == paths.split()
    assert [row["label"] for row in rows] == dhd.predict("m.dhd", paths.split(), out="own.csv").labels
    assert [row["label"] for row in table(folder / "own.csv")] == [row["label"] for row in rows]
    assert float(rows[2]["p_1"]) == pytest.approx(printed[2]["probabilities"]["1"], rel=1e-5)
    assert len(run(f"predict {model} scans/0.png").stdout.splitlines()) == 2
    with pytest.raises(dhd.DhdError, match="named no image"):
        run(line, "")


@pytest.mark.parametrize("line", [f"predict {ONNX} scans --out new", "export m.dhd --int8 scans --out new"])
def test_a_broken_image_is_named_and_nothing_is_written(folder, line):
    with pytest.raises(dhd.DhdError, match=r"7\.png.*--skip-bad"):
        run(line)
    assert not (folder / "new").exists()


@pytest.mark.filterwarnings("ignore:Skipped", "ignore:int8")
def test_int8_reads_its_images_through_the_window(folder):
    result = json.loads(run("export m.dhd --out small --int8 list.csv --root . --skip-bad --json").stdout)
    assert (result["int8"]["calibration_images"], result["int8"]["trial_images"]) == (34, 35)
    assert "1. train on" in (folder / result["card"]).read_text(encoding="utf-8")
    exact, rounded = (
        json.loads(run(f"evaluate {model} list.csv --root . --skip-bad --json").stdout)["accuracy"]
        for model in (ONNX, "small/model.onnx")
    )
    assert rounded == pytest.approx(exact, abs=0.03)
    assert dhd.drift("small/model.onnx", [np.array(Image.open(f"scans/{at}.png")) // 4 for at in range(7)]).causes


@pytest.mark.parametrize(
    ("key", "value"),
    [("window", "[9, 1]"), ("window", "{"), ("drift", "null"), ("drift", '{"images": 0}'), ("classes", '["a"]')],
)
def test_damaged_metadata_is_named(folder, key, value):
    model = onnx.load(ONNX)
    next(entry for entry in model.metadata_props if entry.key == key).value = value
    onnx.save(model, "edited.onnx")
    with pytest.raises(dhd.DhdError, match=rf"edited\.onnx.*{key}"):
        run("drift edited.onnx scans/0.png")
