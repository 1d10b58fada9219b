import json
from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.cli.score_text import evaluation_text
from dhd.data import open_images
from dhd.data.images.conversion import PLAIN
from dhd.data.images.marks import marks
from dhd.model.predictions import Answers, Classifier


class Fixed(Classifier):
    """Gives the probabilities that it was made with."""

    conversion, drift_reference, origin, id = PLAIN, None, "fixed.onnx", "0"

    def __init__(self, classes, probabilities):
        self.classes, self.probabilities = list(classes), probabilities

    def _classify(self, images, device, precision):
        return Answers(self.probabilities, np.zeros(len(images)))


def guesser(classes, images, seed):
    return Fixed(classes, np.random.default_rng(seed).dirichlet(np.ones(len(classes)), images))


def answers(model):
    return np.array(model.classes)[model.probabilities.argmax(1)]


def labelled(classes, images, side=2):
    random = np.random.default_rng(0)
    return [random.integers(0, 256, (side, side, 3), np.uint8)] * images, random.choice(list(classes), images).tolist()


def run(line):
    return CliRunner().invoke(app, f"{line} --device cpu", catch_exceptions=False).stdout


@pytest.mark.parametrize("count", [2, 5, 345])
def test_the_confusion_and_the_mistakes_agree_with_scikit_learn(count):
    classes = [f"class {index}" for index in range(count)]
    model, data = guesser(classes, 700, 1), labelled(classes, 700)
    scores, truth = dhd.evaluate(model, data), data[1]
    counts = [[scores.confusion[true].get(predicted, 0) for predicted in classes] for true in classes]
    assert counts == metrics.confusion_matrix(truth, answers(model), labels=classes).tolist()
    assert len(scores.confusion["class 0"]) == count or count > 100
    assert len(scores.mistakes) == metrics.zero_one_loss(truth, answers(model), normalize=False)
    for one in scores.mistakes:
        index = int(one.image)
        assert truth[index] == one.label != one.predicted == answers(model)[index]
        assert one.confidence == model.probabilities[index].max()
    assert (np.diff([one.confidence for one in scores.mistakes]) <= 0).all()
    assert len(list(evaluation_text(scores))) < 50


@pytest.mark.parametrize("others", ["abc", "cab", "abcd", "ab"])
@pytest.mark.filterwarnings("ignore:fixed.onnx lacks 1 class")
def test_two_models_are_paired_by_the_names_of_their_classes(others):
    model, other, data = guesser("abc", 200, 1), guesser(others, 200, 2), labelled("abc", 200)
    paired = model.evaluate(iter(zip(*data, strict=True)), against=other).against
    ours, theirs = (answers(one) == data[1] for one in (model, other))
    assert paired.accuracy == pytest.approx(theirs.mean())
    assert paired.difference == pytest.approx(ours.mean() - theirs.mean())
    assert {one.index for one in paired.fixed} == set(np.flatnonzero(ours & ~theirs))
    assert {one.index for one in paired.broken} == set(np.flatnonzero(~ours & theirs))


def test_a_model_of_other_classes_is_named():
    model, data = guesser("abc", 9, 1), labelled("abc", 9)
    with pytest.warns(UserWarning, match="lacks 1 class.*'c'"):
        dhd.evaluate(model, data, against=guesser("ab", 9, 1))
    with pytest.raises(dhd.DhdError, match="shares no class"):
        dhd.evaluate(model, data, against=guesser("xy", 9, 1))
    with pytest.raises(dhd.DhdError, match="not int"):
        dhd.evaluate(model, data, against=3)


def test_frames_of_one_scene_give_the_intervals_of_the_scenes_alone():
    random, models = np.random.default_rng(0), [guesser("ab", 15, seed) for seed in (1, 2)]
    stills, labels = random.integers(9, 240, (15, 12, 12), np.uint8), random.choice(["a", "b"], 15)
    frames = stills.repeat(20, 0) + random.integers(0, 5, (300, 12, 12), np.uint8), labels.repeat(20)
    model, other = (Fixed("ab", one.probabilities.repeat(20, 0)) for one in models)
    scores, alone = model.evaluate(frames, against=other), models[0].evaluate((stills, labels), against=models[1])
    assert (scores.n, scores.effective_n) == (300, 15)
    assert scores.accuracy_interval == pytest.approx(alone.accuracy_interval)
    assert scores.against.difference_interval == pytest.approx(alone.against.difference_interval)
    assert dhd.evaluate(model, frames, independent=True).effective_n == 300


def test_images_that_taught_either_model_are_scored_apart(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (50, 8, 8), np.uint8)
    data, right = (images, ["a"] * 50), np.arange(50) < 35
    model, other = Fixed("ab", np.eye(2)[1 - right]), Fixed("ab", np.eye(2)[1 - (np.arange(50) >= 30)])
    model.learnt_from = marks(open_images(images[:30]))
    with pytest.warns(UserWarning, match="30 of its images have taught fixed.onnx"):
        scores, turned = (
            dhd.evaluate(a, data, against=b, report=tmp_path / "r.html") for a, b in [(model, other), (other, model)]
        )
    assert (scores.n, scores.accuracy, scores.taught, turned.taught) == (50, 0.7, 30, 30)
    assert (scores.untaught.n, scores.untaught.accuracy, scores.untaught.against.accuracy) == (20, 0.25, 1)
    assert [one.index for one in scores.untaught.mistakes] == list(range(35, 50))
    text = "\n".join(evaluation_text(scores))
    assert all(words in text for words in ("Accuracy 25.0% on 20 images", "The other model is better"))
    assert "<h1>This model is better" in (tmp_path / "r.html").read_text()

    model.learnt_from = marks(open_images(images))
    with pytest.warns(UserWarning, match="50 of its images have taught"):
        scores = dhd.evaluate(model, data, report=tmp_path / "r.html")
    assert (scores.taught, scores.untaught) == (50, None)
    assert "on 50 training images" in "".join(evaluation_text(scores))
    assert "<h1>These images cannot measure the model" in (tmp_path / "r.html").read_text()


def test_names_cannot_drive_the_terminal():
    classes = ["a\x1b[2J", "b\nAccuracy 100%"]
    scores = dhd.evaluate(guesser(classes, 9, 1), labelled(classes, 9), against=guesser(classes, 9, 2))
    assert all(line.isprintable() for line in evaluation_text(scores))


@pytest.mark.slow
def test_a_report_on_ten_thousand_images_of_noise_in_many_classes_stays_small(tmp_path):
    classes = [f"class {index}" for index in range(345)]
    model, other, data = guesser(classes, 10_000, 1), guesser(classes, 10_000, 2), labelled(classes, 10_000, side=160)
    dhd.evaluate(model, data, against=other, report=tmp_path / "r.html")
    assert (tmp_path / "r.html").read_text().count("data:image/jpeg") == 4 + 24 + 3 * 12
    assert (tmp_path / "r.html").stat().st_size < 5_000_000


def test_the_command(model, adapted, handwritten, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    adapted.save("n.dhd")
    np.savez("data.npz", images=handwritten[0], labels=handwritten[1])
    printed = json.loads(run("evaluate n.dhd data.npz --against m.dhd --report r.html --no-thumbnails --json"))
    before, after = (np.array(one.predict(handwritten[0]).labels, int) for one in (model, adapted))
    matrix = metrics.confusion_matrix(handwritten[1], after).tolist()
    assert [list(row.values()) for row in printed["confusion"].values()] == matrix
    assert {int(one["image"]) for one in printed["mistakes"]} == set(np.flatnonzero(after != handwritten[1]))
    assert len(printed["against"]["fixed"]) == ((after == handwritten[1]) & (before != after)).sum()
    assert "data:image/jpeg" not in Path("r.html").read_text()
    assert dhd.evaluate("n.dhd", "data.npz", against="m.dhd").against.difference == printed["against"]["difference"]
    assert "No sure difference between the models" in run("evaluate m.dhd data.npz --against m.dhd")
    with pytest.raises(dhd.DhdError, match="is an input too"):
        run("evaluate n.dhd data.npz --against m.dhd --report m.dhd")


def test_train_ends_with_the_same_table_for_its_held_out_images(printed, handwritten, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("source.npz", images=printed[0][:40], labels=printed[1][:40])
    np.savez("held.npz", images=handwritten[0][:40], labels=handwritten[1][:40])
    trained = run("train source.npz --validation held.npz --out m.dhd --epochs 1 --size 16 --augment none")
    assert "\n".join(run("evaluate m.dhd held.npz").splitlines()[:5]) in trained
