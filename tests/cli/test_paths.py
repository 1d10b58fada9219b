"""Every command checks its paths, and takes the flags that say how to read its data."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data import open_labelled
from dhd.data.sets.claims import claimed
from dhd.errors import DhdError


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch, model, printed, save_folders):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    save_folders(Path("set"), printed[0][:2], [0, 1])
    Path("t.csv").write_text("left,right,kind\nset/0/0.png,set/1/1.png,1\n")


WRITERS = [
    "train set --out {}",
    "adapt m.dhd set --out {}",
    "adapt m.dhd set --out n.dhd --report {}",
    "stream m.dhd set --out {}",
    "stream m.dhd set --out n.dhd --predictions {}",
    "predict m.dhd set --out {}",
    "drift m.dhd set --accept {}",
    "compare m.dhd set --methods shot --csv {}",
]


@pytest.mark.parametrize("line", WRITERS)
def test_no_output_replaces_an_image_or_meets_another_run(line):
    with pytest.raises(DhdError, match="is an input too"):
        run(line.format("set/0/0.png"))
    with claimed(files=[Path("busy")]), pytest.raises(DhdError, match="another run is writing it"):
        run(line.format("busy"))
    assert not list(Path().glob(".dhd-*"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: dhd.predict("m.dhd", "mine.csv", out="mine.csv"),
        lambda: dhd.predict(dhd.load("m.dhd"), "set", out=Path("set/../m.dhd")),
        lambda: dhd.predict("m.dhd", ["set/0/0.png"], out="set/0/0.png"),
        lambda: dhd.evaluate("m.dhd", "set", report="m.dhd"),
        lambda: dhd.evaluate("other.dhd", "set", against="m.dhd", report="m.dhd"),
        lambda: dhd.evaluate("m.dhd", open_labelled("mine.csv"), report="mine.csv"),
        lambda: dhd.drift("m.dhd", dhd.Files("mine.csv"), report="mine.csv"),
        lambda: dhd.calibrate(dhd.load("m.dhd"), "mine.csv", report="mine.csv"),
        lambda: dhd.train("set", validation="mine.csv", checkpoint="mine.csv"),
        lambda: run("evaluate m.dhd mine.csv --report m.dhd"),
    ],
)
def test_a_function_spares_its_inputs_in_any_form(call):
    Path("mine.csv").write_text("image,label\nset/0/0.png,0\nset/1/1.png,1\n")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    with pytest.raises(DhdError, match="is an input too"):
        call()
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("verb", ["adapt", "stream"])
def test_a_report_is_not_the_checkpoint(verb):
    with pytest.raises(DhdError, match="two outputs"):
        run(f"{verb} m.dhd set --out n.dhd --report n.dhd.checkpoint")


def test_an_export_to_a_link_that_leads_to_itself():
    Path("loop").symlink_to("loop")
    with pytest.raises(DhdError, match="loop: cannot be written"):
        run("export m.dhd --out loop")


def test_columns_are_chosen_by_flags():
    scores = json.loads(run("evaluate m.dhd t.csv --image-column right --label-column kind --json"))
    assert (scores["n"], scores["per_class"]["1"]["n"]) == (1, 1)
    run("predict m.dhd t.csv --image-column right --out p.csv")
    assert Path("p.csv").read_text().splitlines()[1].startswith("set/1/1.png,")


def test_predictions_of_odd_names_read_back():
    content = Path("set/0/0.png").read_bytes()
    Path("odd").mkdir()
    for name in " a", "=b", "'=b", "c\nd", "caf\udce9":
        Path("odd", f"{name}.png").write_bytes(content)
    run("predict m.dhd odd --out p.csv --probabilities")
    assert "caf\\udce9.png" in Path("p.csv").read_text(encoding="utf-8")
    scores = json.loads(run("evaluate m.dhd p.csv --root odd --json"))
    assert (scores["n"], scores["accuracy"]) == (5, 1)
