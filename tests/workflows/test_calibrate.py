import csv
import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import dhd
import dhd_export
from dhd.cli import app
from dhd.model.calibration import Calibration, Decision
from dhd.model.onnx_model import OnnxModel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def blended(printed):
    """Each image blended with one of another class, so that the model gets some wrong."""
    images, labels = printed
    other = np.random.default_rng(0).uniform(0, 0.62, (len(images), 1, 1))
    return ((1 - other) * images + other * np.roll(images, 1, 0)).astype(np.uint8), labels


@pytest.fixture(scope="module")
def calibrated(model, blended):
    return dhd.calibrate(model, blended, error=0.1, recall={"3": 0.9})


def test_the_rule_by_hand():
    rule = Calibration(2.0, 1.0, {"c": -3.0}, 0.1, {"c": 0.9}, 0.9, 100, 0.5)
    logits = torch.tensor([[5.0, 0, 0], [5, 4.5, 0], [5, 0, 2.5], [0, 0, 5], [0, 4.5, 5], [5, 5, 0]])
    probabilities, review = Decision(rule, ["a", "b", "c"])(logits)
    assert review.tolist() == [False, True, True, False, True, True]
    assert probabilities[0, 0] == pytest.approx(np.exp(2.5) / (np.exp(2.5) + 2))


def test_the_promises_hold_on_its_labels_and_no_prediction_changes(model, calibrated, blended, tmp_path):
    calibrated.save(tmp_path / "m.dhd")
    before, after = model.predict(blended[0]), dhd.load(tmp_path / "m.dhd").predict(blended[0])
    wrong = after.probabilities.argmax(1) != blended[1]
    assert before.review is None
    assert before.labels == after.labels
    assert wrong[~after.review].mean() <= 0.1 < wrong.mean()
    assert (~wrong | after.review)[blended[1] == 3].mean() >= 0.9
    assert calibrated.info()["calibration"]["answered"] == pytest.approx(1 - after.review.mean())
    assert calibrated.evaluate(blended).calibration_error < model.evaluate(blended).calibration_error


@pytest.mark.parametrize(
    ("count", "options", "message"),
    [
        (30, {"error": 0.05}, "has 30 labelled images. To promise an error of at most 5% .* at least 60"),
        (100, {"recall": {"3": 0.95}}, r"has \d+ labelled images of the class '3'.* at least 60"),
        (5, {}, "takes 20"),
        (100, {"recall": {"33": 0.9}}, "Did you mean '3'"),
        (100, {"error": 5}, "between 0 and 1"),
        (100, {"confidence": float("nan")}, "between 0 and 1"),
    ],
)
def test_what_cannot_be_promised_is_refused(model, blended, count, options, message):
    with pytest.raises(dhd.DhdError, match=message):
        dhd.calibrate(model, (blended[0][:count], blended[1][:count]), **options)


def test_copies_of_an_image_count_once(model, blended):
    with pytest.raises(dhd.DhdError, match="has 30 labelled"):
        dhd.calibrate(model, tuple(np.concatenate([part[:30]] * 3) for part in blended), error=0.05)


def test_a_rule_that_answers_nothing_is_refused(model, blended, tmp_path):
    with pytest.raises(dhd.DhdError, match=r"(?s)do not prove an error of at most 5%.*prove no error rate"):
        dhd.calibrate(model, (blended[0], (blended[1] + 2) % 4), error=0.05, out=tmp_path / "n.dhd")
    assert not list(tmp_path.iterdir())


def test_each_offer_can_be_had_and_a_refusal_makes_the_same_offers(model, blended):
    offers = {one["error"]: one["answered"] for one in dhd.calibrate(model, blended).history[-1]["provable"]}
    assert len(offers) > 1
    assert max(offers.values()) == 1
    for error, answered in offers.items():
        assert 1 - dhd.calibrate(model, blended, error=error).predict(blended[0]).review.mean() == pytest.approx(
            answered
        )
    with pytest.raises(dhd.DhdError) as refusal:
        dhd.calibrate(model, blended, error=0.01)
    assert all(f"--error {error} answers {share:.1%}" in str(refusal.value) for error, share in offers.items())
    assert "--confidence 0.99," in str(refusal.value)


def test_frames_of_one_scene_count_once_unless_they_are_independent(model, printed):
    images, labels = (part[:15].repeat(20, 0) for part in printed)
    noisy = (images + np.random.default_rng(0).normal(0, 3, images.shape)).clip(0, 255).astype(np.uint8), labels
    with pytest.raises(dhd.DhdError, match=r"(?s)300 labelled images, which count as 1?\d since.*--independent"):
        dhd.calibrate(model, noisy, error=0.1)
    assert dhd.calibrate(model, noisy, error=0.1, independent=True).history[-1]["effective_images"] == 300


def test_a_second_calibration_keeps_what_it_does_not_replace(model, blended):
    first = dhd.calibrate(model, blended, error=0.1, confidence=0.92)
    with pytest.warns(UserWarning, match="has promises already. With 92% confidence, at most 10%"):
        second = dhd.calibrate(first, blended, recall={"3": 0.9})
    assert (
        second.calibration == dhd.calibrate(model, blended, error=0.1, recall={"3": 0.9}, confidence=0.92).calibration
    )
    with pytest.warns(UserWarning, match="has promises already"):
        third = dhd.calibrate(second, blended, error=0.2).calibration
    assert (third.error, third.recall) == (0.2, {"3": 0.9})


def test_accepting_a_domain_drops_the_promises_that_do_not_cover_it(calibrated, handwritten):
    with pytest.warns(UserWarning, match="promises do not cover"):
        accepted = calibrated.accept(handwritten[0])
    assert (accepted.info()["calibration"], accepted.predict(handwritten[0]).review) == (None, None)
    assert calibrated.calibration.error == 0.1


def test_adapting_or_streaming_drops_the_rule(calibrated, blended):
    with pytest.warns(UserWarning, match="loses the model's calibration"):
        results = [dhd.adapt(calibrated, blended[0][:20], steps=1, select=False), dhd.Stream(calibrated).result()]
    assert [result.predict(blended[0][:2]).review for result in results] == [None, None]


@pytest.mark.parametrize("format", ["onnx", "torchscript"])
def test_an_export_has_review_as_its_last_output(calibrated, blended, format, tmp_path):
    exported, expected = dhd.export(calibrated, tmp_path, format=format), calibrated.predict(blended[0])
    path, images = exported.files[0], blended[0][..., None].repeat(3, 3)
    if format == "onnx":
        outputs = dhd_export.Predictor(path).predict(images)
        assert OnnxModel(path).predict(images).review.tolist() == expected.review.tolist()
    else:
        outputs = [output.detach().numpy() for output in torch.jit.load(path)(torch.from_numpy(images))]
    probabilities, _, _, review = outputs
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-4)
    assert review.tolist() == expected.review.tolist()
    assert "at most 10% of the answers" in exported.card.read_text()


def test_the_command(model, calibrated, blended, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    np.savez("data.npz", images=blended[0], labels=blended[1])

    def run(line):
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    printed = run("calibrate m.dhd data.npz --out n.dhd --error 0.1 --recall 3=0.9 --report r.html --json")
    assert json.loads(printed)["calibration"] == calibrated.info()["calibration"]
    assert "at least 90% of the class '3'" in run("info n.dhd")
    offer, page = json.loads(printed)["provable"][0], (tmp_path / "r.html").read_text()
    assert all(words in page for words in ("at most 10% of the answers", "Export n.dhd,", calibrated.id))
    assert f"{offer['error']} answers {offer['answered']:.1%}" in page
    assert "can prove: --error" in run("calibrate m.dhd data.npz --out plain.dhd")
    run("predict n.dhd data.npz --out p.csv --probabilities")
    header, *rows = csv.reader((tmp_path / "p.csv").read_text().splitlines())
    assert header[:6] == ["image", "label", "confidence", "drift", "review", "p_0"]
    assert [row[4] for row in rows] == [json.dumps(flag) for flag in calibrated.predict(blended[0]).review.tolist()]
    with pytest.raises(dhd.DhdError, match="CLASS=RATE"):
        run("calibrate m.dhd data.npz --out n.dhd --recall 0.9")
