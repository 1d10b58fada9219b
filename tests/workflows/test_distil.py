import json

import numpy as np
import pytest
import torch

import dhd
from dhd.data import open_images
from dhd.model.backbones import pretrained_backbone
from dhd.source.distilling.lesson import Lesson
from dhd.source.heads import HeadPlan
from tests.shell import run_script
from tests.worlds import CLASSES, as_images, attached, drawn

pytestmark = pytest.mark.slow

QUICK = {"timing": False, "device": "cpu"}


@pytest.fixture(autouse=True)
def short_source_head(monkeypatch):
    monkeypatch.setattr("dhd.source.distilling.student.HeadPlan", lambda: HeadPlan(epochs=1))


@pytest.fixture
def student(adapted, handwritten, once):
    return once("student", lambda: dhd.distil(adapted, handwritten[0], steps=150, memory=3, **QUICK))


def test_agreement_is_counted_on_images_that_the_student_never_saw(adapted, handwritten, monkeypatch):
    taught, of = [], Lesson.of
    monkeypatch.setattr(Lesson, "of", lambda lesson, images: of(lesson, taught.append(images) or images))
    student, images = dhd.distil(adapted, handwritten[0], steps=30, **QUICK), open_images(handwritten[0])
    seen = set(map(taught[-1].digest, range(len(taught[-1]))))
    unseen = handwritten[0][[images.digest(index) not in seen for index in range(len(images))]]
    assert student.distillation.agreement_images == len(unseen) > 15
    same = np.equal(student.predict(unseen).labels, adapted.predict(unseen).labels)
    assert student.distillation.agreement == pytest.approx(same.mean())
    assert student.info()["images"] == 0


def test_a_student_is_an_ordinary_model_that_claims_no_accuracy(student, adapted, handwritten, tmp_path):
    assert np.equal(student.predict(handwritten[0]).labels, adapted.predict(handwritten[0]).labels).mean() > 0.85
    student.save(tmp_path / "student.dhd")
    opened = dhd.load(tmp_path / "student.dhd")
    facts = opened.info()
    assert (facts["id"], facts["parent"], facts["source_accuracy"]) == (student.id, adapted.id, None)
    assert (facts["images"], facts["target_images"], facts["check_images"]) == (12, 12, 0)
    printed = run_script(f"dhd info {tmp_path}/student.dhd")
    assert "Agreement with the teacher" in printed
    assert "Source accuracy" not in printed
    assert not opened.drift(handwritten[0]).drifted
    assert opened.drift(255 - handwritten[0]).drifted
    verdict = dhd.adapt(opened, handwritten[0], steps=2).verdict
    assert (verdict.estimated_accuracy, verdict.source_accuracy) == (None, None)
    assert dhd.calibrate(opened, handwritten).predict(handwritten[0]).review is not None


def test_the_targets_own_labels_and_order_change_nothing(model, printed, same_weights):
    images, labels = (part[:60] for part in printed)
    first = dhd.distil(model, (images, labels), steps=3, **QUICK)
    assert same_weights(first, dhd.distil(model, (images[::-1].copy(), 3 - labels), steps=3, **QUICK))


def test_a_light_backbone_is_tuned_in_its_last_part_alone(model, printed, hub_folder):
    teacher = dhd.calibrate(model, (printed[0][-30:] ^ 1, printed[1][-30:]))
    teacher.learnt_from = ["00" * 8]
    with pytest.warns(UserWarning, match="Calibrate it anew"):
        student = dhd.distil(teacher, printed[0][:60], backbone=str(hub_folder), steps=3, **QUICK)
    pairs = student.encoder.backbone.parameters(), pretrained_backbone(str(hub_folder), None)[0].parameters()
    moved = [not torch.equal(*pair) for pair in zip(*pairs, strict=True)]
    assert not any(moved[: len(moved) // 2])
    assert moved[-1]
    assert (student.learnt_from, student.calibration, student.augment) == (teacher.learnt_from, None, teacher.augment)


def test_a_student_overrules_a_table(hub_folder, save_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dhd.source.distilling.student._LIGHT", 0)
    random, truth = np.random.default_rng(0), np.arange(150) % 3
    images = (200 * np.eye(3)[truth][:, None, None] + random.integers(50, size=(150, 24, 24, 3))).astype(np.uint8)
    save_folders(tmp_path / "field", images, np.zeros_like(truth))
    given = np.where(np.arange(150) < 30, (truth + 1) % 3, truth)
    rows = [f"{index}.png,{','.join(map(str, np.eye(4)[label]))}" for index, label in enumerate(given)]
    (tmp_path / "api.csv").write_text("\n".join(["file,0,1,2,never", *rows]))
    facts = json.loads(run_script(f"dhd distil api.csv field --out s.dhd --backbone {hub_folder} --steps 100 --json"))
    assert (facts["speed_up"], facts["parent"], facts["classes"][-1]) == (None, None, "never")
    assert facts["corrected"] == pytest.approx(0.2, abs=0.04)
    assert dhd.load("s.dhd").evaluate((images, truth)).accuracy > 0.97
    assert dhd.adapt(dhd.load("s.dhd"), images, steps=2).evaluate((images, truth)).accuracy > 0.97


def test_an_exported_student_teaches_in_its_turn(student, handwritten, save_folders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dhd.source.distilling.speed._TURN_SECONDS", 0.001)
    # On its own domain it gives every class. On another, that is chance.
    save_folders(tmp_path / "field", *(part[:40] for part in handwritten))
    exported = dhd.export(student, "deploy")
    monkeypatch.setattr("dhd.workflows.distil.export", lambda *_: exported)  # A second export would take seconds.
    printed = run_script("dhd distil deploy/model.onnx field --out s.dhd --steps 2 --memory 1")
    assert "ms an image in ONNX Runtime" in printed
    assert "It holds 4 of the target's images" in printed
    assert dhd.load("s.dhd").info()["parent"] == student.id


def test_the_teachers_file_is_not_overwritten(model, tmp_path):
    model.save(teacher := tmp_path / "teacher.dhd")
    with pytest.raises(AssertionError):
        run_script(f"dhd distil {teacher} {tmp_path} --out {teacher}")
    assert dhd.load(teacher).id == model.id


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"teacher": 3}, "A teacher is a Model"),
        ({"teacher": __file__}, "A teacher is a .dhd file"),
        ({"target": np.zeros((9, 16, 16), np.uint8)}, "the teacher calls every image"),
        ({"correct": False, "shares": "equal"}, "Leave them out to copy it"),
        ({"steps": 0}, "steps must be at least 1"),
    ],
)
def test_a_mistake_is_named(model, printed, options, message):
    with pytest.raises(dhd.DhdError, match=message):
        dhd.distil(**{"teacher": model, "target": printed[0][:30], **options})


def test_a_student_reads_images_as_its_teacher_does(model, handwritten):
    with pytest.raises(dhd.DhdError, match="Only a table takes another window or transparency"):
        dhd.distil(model, handwritten[0], transparency="black")


@pytest.fixture
def biased_teacher():
    points, truth = drawn([50] * 3)
    return attached(3.0), as_images(points + 7 * CLASSES[0]), truth.numpy()


def test_a_student_gets_a_verdict_and_shares_settle_its_doubt(biased_teacher, hub_folder):
    teacher, images, _ = biased_teacher
    options = {"backbone": str(hub_folder), "fine_tune": False, "steps": 2, **QUICK}
    assert dhd.distil(teacher, images, **options).verdict is None
    doubted, told = (dhd.distil(teacher, images, correct=True, shares=one, **options) for one in (None, "equal"))
    assert (doubted.verdict.findings[0].name, doubted.distillation.corrected) == ("unknown_shares", 0)
    assert told.distillation.corrected > 0.2
    assert told.verdict.findings[0].name != "unknown_shares"
    assert told.info()["last_verdict"]["outcome"] == told.verdict.outcome == "unsure"


def test_labels_teach_and_measure_a_student(biased_teacher, hub_folder):
    teacher, images, truth = biased_teacher
    options = {"backbone": str(hub_folder), "fine_tune": False, "steps": 60, **QUICK}
    student = dhd.distil(teacher, images, learn_from=(images[:40], truth[:40]), **options)
    verdict, rest = student.verdict, (images[40:], truth[40:])
    assert (verdict.measured.labels, student.info()["labels_learnt"]) == (40, 40)
    for (low, high), one in zip(vars(verdict.accuracy_interval).values(), (teacher, student), strict=True):
        assert low < one.evaluate(rest).accuracy < high
    with pytest.raises(dhd.DhdError, match="cannot measure it"):
        dhd.calibrate(student, (images[:40], truth[:40]))
    with pytest.raises(dhd.DhdError, match="is not among the images"):
        dhd.distil(teacher, images, learn_from=(images[:3] ^ 1, truth[:3]), **options)


def test_a_small_student_with_no_witness_takes_shares_and_labels(biased_teacher):
    teacher, images, truth = biased_teacher
    student = dhd.distil(teacher, images, shares="equal", learn_from=(images[:9], truth[:9]), steps=2, **QUICK)
    assert (student.info()["backbone"], student.verdict.measured.labels) == ("small", 9)
