"""`dhd stream`: files, standard input, and stopping at any point."""

import csv
import io
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dhd
from dhd.cli import main
from dhd.training.checkpoint import Checkpoint
from dhd.training.prediction_log import PredictionLog

pytestmark = pytest.mark.slow

SMALL = "--set target_batch=8 --set source_batch=4"


@pytest.fixture
def run(capfd, monkeypatch, tmp_path, model, handwritten, save_folders):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    save_folders(tmp_path / "target", *(part[:30] for part in handwritten))

    def run(line, status=0, stdin=None):
        monkeypatch.setattr(sys, "argv", ["dhd", "stream", "m.dhd", *line.split(), *SMALL.split()])
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stdin))
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return json.loads(out) if "--json" in line and not status else SimpleNamespace(out=out, err=err)

    return run


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*.png")}


def test_a_labelled_folder(run):
    before = contents("target")
    printed = run("target --out n.dhd --predictions p.csv --report r.html --ensemble --json")
    made, result = rows("p.csv"), dhd.load("n.dhd")
    right = [row["label"] == Path(row["image"]).parent.name for row in made]
    assert printed["online_accuracy"] == pytest.approx(np.mean(right))
    assert printed["one_pass_accuracy"] == result.evaluate("target").accuracy
    assert (printed["n"], printed["predicts"], len(result.peers)) == (30, "after", 1)
    assert sorted(Path("target", row["image"]) for row in made) == sorted(before)
    assert contents("target") == before
    assert not Path("n.dhd.checkpoint").exists()
    page = Path("r.html").read_text()
    assert f"{printed['online_accuracy']:.1%}" in page
    assert not any(Path(row["image"]).name in page for row in made)


def test_the_shuffle_ignores_folders_and_the_given_order_is_kept_on_request(run, same_weights, model):
    Path("flat").mkdir()
    for number, content in enumerate(reversed(contents("target").values())):
        Path("flat", f"{number}.png").write_bytes(content)
    run("target --out a.dhd")
    assert "online_accuracy" not in run("flat --out b.dhd --report r.html --json")
    assert same_weights(dhd.load("a.dhd"), dhd.load("b.dhd"))
    run("target --out c.dhd --in-order --predictions p.csv")
    assert [row["image"] for row in rows("p.csv")] == model.predict("target").images


def test_folders_that_are_no_classes_are_streamed_unscored(run):
    Path("target/0").rename("target/monday")
    said = run("target --out n.dhd --method conda")
    assert "'monday'" in said.err
    assert "accuracy" not in said.out
    assert "kept a buffer" in said.out


def test_a_table_that_lacks_one_label_is_streamed_unscored_with_a_warning(run):
    a, b = list(contents("target"))[:2]
    Path("t.csv").write_text(f"path,label\n{a},0\n{b},\n")
    assert "not scored" in run("t.csv --out n.dhd").err


@pytest.mark.parametrize("rows_written", [True, False], ids=["after its rows", "in a row"])
def test_a_stopped_run_resumes_to_the_unbroken_one(rows_written, run, monkeypatch, same_weights):
    unbroken = run("target --out whole.dhd --predictions whole.csv --json")
    write = PredictionLog.write

    def stop_at_the_third(log, made):
        write(log, made)
        if len(rows("p.csv")) == 24:
            Path("p.csv").write_bytes(Path("p.csv").read_bytes()[: None if rows_written else -9])
            raise SystemExit(143)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "due", True)
        patch.setattr(PredictionLog, "write", stop_at_the_third)
        run("target --out n.dhd --predictions p.csv", status=143)
    stopped = Path("p.csv").read_bytes()
    for other, cause in [
        ("--seed 1", "seed"),
        ("--in-order", "order"),
        ("--set lr=1", "lr"),
        ("--method ent", "method"),
    ]:
        assert cause in run(f"target --out n.dhd --predictions p.csv --resume {other}", status=2).err
    assert "differs in target" in run("target/0 --out n.dhd --predictions p.csv --resume", status=2).err
    assert "stopped run's predictions" in run("target --out n.dhd --predictions q.csv --resume", status=2).err
    assert Path("p.csv").read_bytes() == stopped

    steps = []
    monkeypatch.setattr(PredictionLog, "write", lambda log, made: (steps.append(len(made)), write(log, made)))
    resumed = run("target --out n.dhd --predictions p.csv --resume --json")
    assert steps == [8, 6]
    assert same_weights(dhd.load("n.dhd"), dhd.load("whole.dhd"))
    assert Path("p.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert all(resumed[key] == unbroken[key] for key in ("online_accuracy", "curve", "per_class", "history"))


def test_a_run_that_snapshots_over_its_own_model_resumes_to_the_unbroken_one(run, monkeypatch):
    unbroken, write = run("target --out whole.dhd --json"), PredictionLog.write

    def stop_at_the_third(log, made):
        write(log, made)
        if len(rows("p.csv")) == 24:
            raise SystemExit(143)

    line = "target --out m.dhd --predictions p.csv --snapshot-every 8 --json"
    with monkeypatch.context() as patch:
        patch.setattr(PredictionLog, "write", stop_at_the_third)
        run(line, status=143)
    assert dhd.load("m.dhd").history[-1]["images"] == 16
    assert run(f"{line} --resume")["id"] == unbroken["id"]


class Killed(BaseException):
    """As with SIGKILL, nothing is saved on the way out."""


class Pipe:
    """Hands over one chunk a read, and notes how many predictions were in the file by then."""

    def __init__(self, *chunks):
        self.chunks, self.answered = list(chunks), []

    def read1(self, size):
        self.answered.append(len(rows("p.csv")) if Path("p.csv").exists() else 0)
        if not isinstance(chunk := self.chunks.pop(0) if self.chunks else "", str):
            raise chunk
        return chunk.encode()


def test_paths_are_answered_as_they_arrive_and_the_stream_is_taken_up_again(run):
    a, b, c, d = (str(path.relative_to("target")) for path in list(contents("target"))[:4])
    pipe = Pipe(f"{a}\n{b[:3]}", f"{b[3:]}\r\n\n{c}\n", "gone.png\n", KeyboardInterrupt)
    line = "- --out n.dhd --predictions p.csv --root target --skip-bad"
    assert "gone.png" in run(line, status=130, stdin=pipe).err
    assert pipe.answered == [0, 1, 3, 3]
    assert run(f"{line} --resume --json", stdin=Pipe(d))["n"] == 4
    assert [row["image"] for row in rows("p.csv")] == [a, b, c, d]


def test_arriving_paths_lose_no_prediction_to_an_early_kill_and_no_step_to_a_bad_path(run, same_weights):
    a, b, c = (f"{path}\n" for path in list(contents("target"))[:3])
    run("- --out whole.dhd --predictions whole.csv", stdin=Pipe(a, b, c))
    line = "- --out n.dhd --predictions p.csv --resume"
    with pytest.raises(Killed):
        run(line, stdin=Pipe(a, Killed))
    assert "gone.png" in run(line, status=2, stdin=Pipe(b, "gone.png\n")).err
    run(line, stdin=Pipe(c))
    assert rows("p.csv") == rows("whole.csv")
    assert same_weights(dhd.load("n.dhd"), dhd.load("whole.dhd"))


def test_an_input_that_ended_is_taken_up_again_and_a_bad_path_costs_no_good_one(run):
    paths = [str(path) for path in contents("target")]
    line = "- --out n.dhd --predictions p.csv --resume"
    run(line, stdin=Pipe("\n".join(paths[:9])))
    assert "gone.png" in run(line, status=2, stdin=Pipe("\n".join([paths[9], "gone.png", *paths[10:29], ""]))).err
    assert run(f"{line} --json", stdin=Pipe(paths[29]))["n"] == 30
    assert [row["image"] for row in rows("p.csv")] == paths


def test_a_stream_to_standard_output_resumes_with_json_and_back(run):
    a, b, c = (f"{path}\n" for path in list(contents("target"))[:3])
    run("- --out n.dhd", stdin=Pipe(a))
    assert run("- --out n.dhd --resume --json", stdin=Pipe(b))["n"] == 2
    assert "Streamed 3 images" in run("- --out n.dhd --resume", stdin=Pipe(c)).err


def test_images_may_be_deleted_once_they_are_predicted(run, monkeypatch):
    write = PredictionLog.write

    def write_and_delete(log, made):
        write(log, made)
        for name in made.images:
            Path("target", name).unlink()

    monkeypatch.setattr(PredictionLog, "write", write_and_delete)
    assert "no one-pass accuracy" in run("target --out n.dhd --predictions p.csv --report r.html").err
    assert dhd.load("n.dhd").history[-1]["images"] == 30
    assert Path("r.html").exists()


def test_a_broken_file_stops_stored_data_before_any_prediction(run):
    Path("target/3/z.png").write_bytes(b"not an image")
    assert "z.png" in run("target --out n.dhd --predictions p.csv --in-order", status=2).err
    assert not Path("p.csv").exists()


def test_standard_output_holds_the_predictions_alone(run):
    paths = [str(path) for path in contents("target")][:10]
    said = run("- --out n.dhd", stdin=io.BytesIO("\n".join(paths).encode()))
    assert [row["image"] for row in csv.DictReader(said.out.splitlines())] == paths
    assert "Streamed 10 images" in said.err


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("- --out n.dhd", b"\n", "no image"),
        ("- --out n.dhd", b"\x89PNG\0\0\n", "one a line"),
        ("- --out n.dhd", b"gone.png\n", "gone.png"),
        ("- --out n.dhd --predictions - --json", b"", "share standard output"),
        ("target --out n.dhd --predictions m.dhd", b"", "is an input"),
        ("target --out n.dhd --predictions p --report p", b"", "two outputs"),
        ("target --out .", b"", "is a folder"),
        ("target --out m.dhd/n.dhd", b"", "cannot be written"),
    ],
)
def test_mistakes(line, stdin, message, run):
    assert message in run(line, status=2, stdin=io.BytesIO(stdin)).err
    assert not Path("n.dhd").exists()


def test_a_stream_that_writes_over_its_own_model_resumes(run, same_weights, adapted):
    days = [f"{path}\n" for path in list(contents("target"))[:3]]
    for out in "n.dhd", "m.dhd":
        for day in days:
            said = run(f"- --out {out} --predictions {out}.csv --resume --json", stdin=Pipe(day))
        assert said["n"] == 3
    assert same_weights(dhd.load("m.dhd"), dhd.load("n.dhd"))
    assert rows("m.dhd.csv") == rows("n.dhd.csv")
    adapted.save("m.dhd")
    assert "differs in model" in run("- --out m.dhd --predictions m.dhd.csv --resume", 2, Pipe(days[0])).err
    run("target --out m.dhd")
    assert not list(Path().glob("m.dhd.checkpoint*"))
