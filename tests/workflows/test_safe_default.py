"""What cannot be told without shares or labels keeps the original, and nothing unproven replaces its input."""

import json
import re
import shlex

import numpy as np
import pytest
import torch

import dhd
from dhd.methods.double_head import DoubleHead
from tests.shell import run_script
from tests.worlds import AXES, CLASSES, as_images, attached, by_camera, drawn

LOPSIDED = {"biased": ([100] * 3, 7, "equal"), "dominated": ([270, 15, 15], 0, {"0": 0.85})}
OWN = "--module tests.worlds:modules"


def labelled(points, truth):
    return as_images(points), truth.numpy()


def lopsided(case):
    counts, bias, shares = LOPSIDED[case]
    points, truth = drawn(counts)
    return labelled(points + bias * CLASSES[0], truth), shares


@pytest.fixture(scope="module")
def sloppy():
    return attached(3.0, apart=5.0)


@pytest.fixture
def files(sloppy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sloppy.save("m.dhd")
    np.savez("the field.npz", images=lopsided("biased")[0][0][:96])
    return tmp_path


@pytest.mark.parametrize("kind", ["no source", "a source", "adapted before"])
def test_a_target_that_clusters_by_camera_keeps_the_original(kind, same_weights, monkeypatch):
    model, target = attached(0.0, apart=None if kind == "no source" else 2.0), labelled(*by_camera())
    if kind == "adapted before":
        model = dhd.adapt(model, as_images(drawn([50] * 3, 2.0, 5)[0] + AXES[20]), steps=20, select=False)
    monkeypatch.setattr(DoubleHead, "losses", lambda *_: pytest.fail("A step was taken."))
    assert model.evaluate(target).accuracy > 0.7
    for shares in None, "equal":
        result = dhd.adapt(model, target[0], shares=shares)
        assert (result.verdict.outcome, same_weights(result, model)) == ("kept the original", True)
    assert "such as the camera" in result.verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize("case", LOPSIDED)
def test_shares_settle_what_keeps_the_original(case, sloppy, same_weights):
    target, shares = lopsided(case)
    kept = dhd.adapt(sloppy, target[0])
    assert (kept.verdict.findings[0].name, same_weights(kept, sloppy)) == ("unknown_shares", True)
    told = dhd.adapt(sloppy, target[0], shares=shares, steps=80)
    assert told.evaluate(target).accuracy > sloppy.evaluate(target).accuracy + 0.1
    assert (told.verdict.outcome, told.verdict.findings[0].name) == ("unsure", "unconfirmed_gain")
    assert told.history[-1]["shares"][0] == pytest.approx(1 / 3 if case == "biased" else 0.85, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("case", LOPSIDED)
def test_shares_settle_a_stream(case, sloppy):
    (target, shares), outcomes = lopsided(case), []
    for given in None, shares:
        stream = dhd.Stream(sloppy, shares=given)
        stream.step(target[0])
        outcomes.append((result := stream.result()).history[-1]["outcome"])
    assert ["--shares" in one for one in outcomes] == [True, False]
    assert result.evaluate(target).accuracy > sloppy.evaluate(target).accuracy + 0.1


def test_the_printed_command_runs_and_settles_it(files):
    printed = run_script(f"dhd adapt m.dhd 'the field.npz' --out n.dhd {OWN}").splitlines()
    told, labelling = (line[line.index("dhd ") :] for line in printed if ": dhd " in line)
    assert shlex.split(labelling)[:4] == ["dhd", "label", "m.dhd", "the field.npz"]
    verdict = json.loads(run_script(f"{told} --steps 2 --no-select --goal 0.9 --json"))["verdict"]
    assert "unknown_shares" not in [one["name"] for one in verdict["findings"]]
    assert (verdict["estimated_accuracy"], verdict["decision"], verdict["labels_needed"]) == (None, "label more", 50)


def test_the_reports_commands_read_the_images_as_the_run_did(files):
    run_script(f"dhd adapt m.dhd 'the field.npz' --out n.dhd --image-column images --boxes none --report r.html {OWN}")
    text = re.sub("</?code>", "", (files / "r.html").read_text("utf-8"))
    assert "--image-column images --boxes none --shares equal<" in text
    assert "--labels labels.csv --out n.dhd --image-column images --boxes none<" in text


@pytest.mark.parametrize("verb", ["adapt --steps 2 --no-select", "stream"])
def test_an_unproven_model_does_not_replace_the_only_copy_of_its_input(verb, files, sloppy):
    before = (files / "m.dhd").read_bytes()
    run_script(f"dhd {verb} m.dhd 'the field.npz' --out m.dhd --shares equal {OWN}")
    assert {path.name for path in files.glob("m.*")} == {"m.dhd", f"m.{sloppy.id}.dhd"}
    assert (files / f"m.{sloppy.id}.dhd").read_bytes() == before != (files / "m.dhd").read_bytes()


@pytest.mark.parametrize(
    ("stages", "spared"),
    [
        ([("helped", 5)], False),
        ([("kept the original", 0)], False),
        ([("unsure", 5), ("helped", 5)], True),
        ([("helped", 5), ("unsure", 5)], True),
    ],
)
def test_only_a_model_that_may_be_harmed_leaves_a_copy(stages, spared, sloppy, files, recwarn):
    result = sloppy.copy_to(sloppy.encoder.device)
    for outcome, step in stages:
        result.history.append({"verb": "adapt", "outcome": outcome, "step": step, "parent": result.id})
    (files / "other.dhd").write_text("no model")
    for name in "m.dhd", "other.dhd", "new.dhd":
        result.save(name)
    assert len(list(files.glob("*.dhd"))) == 3 + spared
    assert [f"stays as m.{sloppy.id}.dhd" in str(one.message) for one in recwarn] == [True] * spared


def test_keeping_the_original_keeps_its_calibration(sloppy, recwarn):
    calibrated, (target, _) = dhd.calibrate(sloppy, labelled(*drawn([80] * 3, 9.0, 3)), error=0.2), lopsided("biased")
    recwarn.clear()
    kept = dhd.adapt(calibrated, target[0])
    assert (kept.calibration, recwarn.list) == (calibrated.calibration, [])
    assert np.array_equal(kept.predict(target[0]).review, calibrated.predict(target[0]).review)
    with pytest.warns(UserWarning, match="loses the model's calibration"):
        assert dhd.adapt(calibrated, target[0], steps=2, select=False).calibration is None


@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize("labels", [0, 1])
def test_copies_of_one_image_prove_nothing(count, labels, sloppy, tmp_path):
    images = as_images(drawn([1, 0, 0])[0]).repeat(count, 0)
    given = (images[:1], [1]) if labels else None
    result = dhd.adapt(sloppy, images, learn_from=given, steps=2, goal=0.5, report=tmp_path / "r.html")
    assert (result.verdict.outcome != "helped", result.verdict.decision) == (True, "label more")
    assert np.isfinite(result.predict(images).probabilities).all()


def test_more_classes_than_images():
    torch.manual_seed(0)
    model = dhd.attach(torch.nn.Flatten(), torch.nn.Linear(48, 300), classes=range(300), size=4)
    images, stream = as_images(drawn([20] * 3)[0]), dhd.Stream(model, shares="equal")
    stream.step(images)
    taught = dhd.adapt(model, images, learn_from=(images[:4], [0, 7, 299, 7]), shares="7=0.5", steps=2, select=False)
    assert (taught.verdict.measured.labels, len(dhd.suggest(model, images, 5))) == (4, 5)
    assert np.isfinite([one.predict(images).probabilities for one in (taught, stream.result())]).all()
