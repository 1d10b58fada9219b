import json

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data.demo_digits import printed_digits
from dhd.training.offline import OfflineSession
from dhd.training.runtime import Runtime
from dhd.training.session import Request
from tests import worlds
from tests.worlds import as_images, drawn

pytestmark = pytest.mark.slow

BRIEF = {"steps": 2, "head_epochs": 1}


@pytest.fixture(scope="module")
def attached(own_modules, printed):
    return dhd.attach(*own_modules, printed, size=12, mean=[0.2] * 3, std=[0.5] * 3)


@pytest.fixture(scope="module")
def asked(attached, handwritten):
    """Which images were suggested."""
    return np.isin(np.arange(len(handwritten[1])), np.array(dhd.suggest(attached, handwritten[0], 40), int))


@pytest.fixture(scope="module")
def taught(attached, handwritten, asked):
    with pytest.warns(UserWarning, match="40 of its images are left out"):
        return dhd.adapt(attached, handwritten[0], learn_from=part(handwritten, asked), labelled=handwritten)


def part(data, chosen):
    return data[0][chosen], data[1][chosen]


def test_labels_teach_and_measure_and_the_source_is_kept(attached, taught, handwritten, printed, asked):
    verdict = taught.verdict
    before, after = (one.evaluate(part(handwritten, ~asked)) for one in (attached, taught))
    assert after.accuracy > max(0.85, before.accuracy + 0.1)
    assert (verdict.outcome, verdict.labelled.after) == ("helped", after)
    # One 90% interval in ten misses, so how often they hold is counted in tests/judging.
    for side, truth in ("before", before), ("after", after):
        (low, high), found = getattr(verdict.accuracy_interval, side), getattr(verdict.measured.accuracy, side)
        assert low <= found <= high < low + 0.35
        assert abs(found - truth.accuracy) < high - low
    assert taught.evaluate(printed).accuracy > attached.evaluate(printed).accuracy - 0.03
    assert (verdict.measured.labels, list(verdict.measured.recall.after)) == (40, attached.classes)


def test_labels_that_have_taught_a_model_never_measure_it(taught, own_modules, handwritten, asked, tmp_path):
    taught.save(tmp_path / "m.dhd")
    model, labels = dhd.load(tmp_path / "m.dhd", own_modules), part(handwritten, asked)
    with pytest.raises(dhd.DhdError, match="cannot measure it"):
        dhd.calibrate(model, labels)
    assert dhd.adapt(model, handwritten[0], learn_from=labels, steps=2).verdict.accuracy_interval is None
    more = part(handwritten, np.flatnonzero(~asked)[:7])
    assert dhd.adapt(model, handwritten[0], learn_from=[labels, more], steps=2).verdict.measured.labels == 7


def test_random_labels_are_not_taken_for_skill(attached, handwritten):
    labels = handwritten[0][:80], np.random.default_rng(0).integers(4, size=80)
    verdict = dhd.adapt(attached, handwritten[0], learn_from=labels, select=False).verdict
    assert verdict.outcome == "unsure"
    assert verdict.accuracy_interval.after[0] < 0.25


def test_a_wrong_label_is_named_and_a_second_label_counts(attached, printed):
    images, labels = printed[0][:40] ^ 1, printed[1][:40]
    with pytest.warns(UserWarning, match="'0' is labelled '0' and then '3'"):
        adapted = dhd.adapt(attached, printed[0], learn_from=[(images, labels), (images[:1], [3])], steps=2)
    assert [vars(one) for one in adapted.verdict.measured.suspects] == [{"image": "0", "label": "3", "likely": "0"}]
    assert adapted.info()["labels_learnt"] == 40


def test_an_unknown_class_is_taken_for_a_slip(attached, printed):
    with pytest.raises(dhd.DhdError, match=r"'33' \(nearest: '3'\).*--new-classes"):
        dhd.adapt(attached, printed[0], learn_from=(printed[0][:2], ["0", "33"]))
    with pytest.raises(dhd.DhdError, match="--learn-from"):
        dhd.adapt(attached, printed[0], new_classes=True)


@pytest.mark.filterwarnings("ignore:The cdan source head")
@pytest.mark.parametrize("kind", ["attached", "model"])
def test_a_new_class_is_learnt_saved_and_adapted_again(kind, own_modules, request, tmp_path):
    model, (images, labels) = request.getfixturevalue(kind), printed_digits(500, seed=3)
    data = part((images, labels), labels < 5)
    options = {"learn_from": part(data, slice(40)), "labelled": part(data, slice(40, None)), "new_classes": True}
    grown = dhd.adapt(model, data[0], steps=100 if kind == "model" else None, **options)
    scores = grown.verdict.labelled
    assert (grown.classes, len(model.classes)) == (list("01234"), 4)
    assert scores.before.per_class["4"].recall == 0
    assert min(one.recall for one in scores.after.per_class.values()) > 0.6
    assert grown.source.statistics.counts[4] == 8
    grown.save(tmp_path / "m.dhd")
    again = dhd.adapt(dhd.load(tmp_path / "m.dhd", own_modules), data[0], steps=10, select=False)
    assert again.evaluate(data).per_class["4"].recall > 0.6


@pytest.mark.parametrize("options", [{}, {"fine_tune": True}, {"method": "shot"}, {"remember": 1}], ids=str)
def test_each_kind_of_run_repeats_and_resumes(frozen_model, handwritten, same_weights, options, tmp_path):
    options = {"learn_from": part(handwritten, slice(70, 90)), "steps": 3, "select": False, **options}
    first, resumed = (
        dhd.adapt(frozen_model, handwritten[0][:80], **options, checkpoint=tmp_path / "c", resume=resume)
        for resume in (False, True)
    )
    assert same_weights(first, resumed)
    assert not torch.equal(first.network.neck[1].weight, frozen_model.network.neck[1].weight)
    options["learn_from"] = part(handwritten, slice(5))
    with pytest.raises(dhd.DhdError, match="differs in labels"):
        dhd.adapt(frozen_model, handwritten[0][:80], **options, checkpoint=tmp_path / "c", resume=True)


def test_the_commands(frozen_model, handwritten, save_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frozen_model.save("m.dhd")
    save_folders(tmp_path / "field", *part(handwritten, slice(60)))

    def run(line):
        return CliRunner().invoke(app, line, catch_exceptions=False).stdout

    names = json.loads(run("suggest m.dhd field --n 20 --out ask.csv --json"))["images"]
    rows = [f"{name},{name[0].replace('3', 'other') * (at < 15)}" for at, name in enumerate(names)]
    (tmp_path / "ask.csv").write_text("\n".join(["image,label", *rows]))
    line = "adapt m.dhd field --learn-from ask.csv --new-classes --steps 2 --out n.dhd"
    intervals = json.loads(run(f"{line} --json"))["verdict"]["accuracy_interval"]
    assert [0 <= low < high <= 1 for low, high in (intervals["before"], intervals["after"])] == [True, True]
    assert "Accuracy, measured by 15 labels" in run(f"{line} --no-select --report r.html")
    assert "more labels would halve" in (tmp_path / "r.html").read_text()


def test_labels_in_the_source_too_are_not_replayed(attached, handwritten):
    labels = handwritten[0][:20], handwritten[1][:20]
    source = handwritten[0][:50], handwritten[1][:50]
    session = OfflineSession(
        attached, handwritten[0], Request("dann", {}, [source], learn_from=[labels]), Runtime.choose()
    )
    assert len(session.sources[0].labels) == 30
    assert session.selects


def test_labels_that_trained_a_model_measure_nothing(handwritten):
    labels = part(handwritten, slice(40))
    model = dhd.train(labels, validation=part(handwritten, slice(40, 60)), size=8, augment="none", settings=BRIEF)
    verdict = dhd.adapt(model, handwritten[0], learn_from=labels, steps=2, goal=0.5).verdict
    assert (verdict.measured, verdict.accuracy_interval, verdict.decision) == (None, None, "label more")
    assert (verdict.outcome, verdict.findings[0].name) == ("unsure", "nothing_to_measure")


def test_the_frames_of_a_scene_count_once_and_do_not_teach_each_other():
    """The classes are random, so only a frame's own scene could tell its label."""
    scenes, random = 3 * drawn([5] * 3, 0.0)[0], np.random.default_rng(0)
    frames = as_images(scenes.repeat_interleave(12, 0) + 0.2 * drawn([60] * 3, 0.0, 1)[0])
    labels = frames, random.permutation(np.arange(15) % 3).repeat(12)
    verdict = dhd.adapt(worlds.attached(), frames, learn_from=labels, steps=2, select=False).verdict
    assert verdict.measured.labels == 180
    assert verdict.measured.effective_labels == pytest.approx(15)
    low, high = verdict.accuracy_interval.after
    assert (verdict.outcome, low < 0.4, high - low > 0.25) == ("unsure", True, True)


@pytest.mark.parametrize("method", ["dine", "double-head-kd", "hrn-dann"])
def test_labels_follow_any_method(method, model, handwritten):
    labels = part(handwritten, slice(10))
    result = dhd.adapt(model, handwritten[0][:30], method=method, learn_from=labels, steps=3, select=False)
    assert (result.verdict.step, result.verdict.measured.labels) == (6, 10)
