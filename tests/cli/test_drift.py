import json
import sys

import numpy as np
import pytest

import dhd
from dhd.cli import main
from dhd.data.demo_digits import printed_digits

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model, handwritten):
    folder = tmp_path_factory.mktemp("drift")
    model.save(folder / "m.dhd")
    images, labels = printed_digits(300, seed=1)
    for name, chosen in {"old": images[labels < 4], "new": handwritten[0], "one": handwritten[0][:1]}.items():
        np.savez(folder / f"{name}.npz", images=chosen)
    return folder


@pytest.fixture
def drift(capfd, monkeypatch, folder):
    monkeypatch.chdir(folder)

    def run(line, status=0):
        monkeypatch.setattr(sys, "argv", ["dhd", "drift", *line.split()])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capfd.readouterr()
        assert stop.value.code == status, err
        return err if status == 2 else json.loads(out) if "--json" in line else out

    return run


def test_only_the_flag_makes_drift_an_exit_status(drift):
    assert "Drifted: " in drift("m.dhd new.npz")
    assert "Not drifted: " in drift("m.dhd old.npz --fail-on-drift")
    assert "Too few images to tell" in drift("m.dhd one.npz --fail-on-drift")
    assert drift("m.dhd new.npz --fail-on-drift --json", status=3)["drifted"] is True


def test_the_least_familiar_are_those_with_the_highest_predicted_drift(drift, model, folder):
    result, predictions = drift("m.dhd old.npz --top 3 --json"), model.predict(folder / "old.npz")
    highest = sorted(zip(predictions.drift.tolist(), predictions.images, strict=True), reverse=True)[:3]
    assert list(result["least_familiar"]) == [name for _, name in highest]
    assert result["score"] == pytest.approx(predictions.drift.mean())
    assert "least familiar" not in drift("m.dhd old.npz --top 0")


def test_the_cause_is_named_and_the_rate_of_false_alarms_moves_the_limits(drift, folder):
    np.savez(folder / "dark.npz", images=np.load(folder / "old.npz")["images"] // 4)
    assert "What has changed: darker" in drift("m.dhd dark.npz")
    usual, loose = drift("m.dhd old.npz --json"), drift("m.dhd old.npz --json --false-alarms 0.2")
    assert loose["unfamiliar_threshold"] < usual["unfamiliar_threshold"]


def test_accepting_writes_a_model_that_knows_both_domains(drift):
    assert drift("m.dhd new.npz --accept n.dhd --json")["drifted"]
    assert [drift(f"n.dhd {name}.npz --json")["drifted"] for name in ("old", "new")] == [False, False]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("m.dhd old.npz --top -1", "top"),
        ("m.dhd old.npz --false-alarms 0", "false_alarms must be from"),
        ("m.dhd missing.npz", "missing.npz"),
        ("m.dhd one.npz --accept x.dhd", "one.npz: a domain takes at least 50 images"),
        ("m.dhd new.npz --accept new.npz", "new.npz"),
        ("model.onnx new.npz --accept x.dhd", "needs the .dhd file"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(drift, folder, line, message):
    before = {path.name: path.stat().st_mtime_ns for path in folder.iterdir()}
    assert message in drift(line, status=2)
    assert {path.name: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_an_onnx_file_gives_the_same_answer(drift, adapted, handwritten, folder):
    # Three domains, of which one has lost signals to training.
    three = adapted.accept(handwritten[0] // 2)
    three.save(folder / "three.dhd")
    dhd.export(three, folder / "deploy")
    np.savez(folder / "inverted.npz", images=255 - handwritten[0])
    for name, drifted in ("old", False), ("new", False), ("inverted", True):
        ours, theirs = (drift(f"{file} {name}.npz --top 1000 --json") for file in ("three.dhd", "deploy/model.onnx"))
        assert theirs.pop("least_familiar") == pytest.approx(ours.pop("least_familiar"), abs=1e-3)
        for key in "causes", "class_shares", "by":
            assert theirs.pop(key) == ours.pop(key)
        assert theirs == pytest.approx(ours, abs=1e-4)
        assert ours["drifted"] is drifted
