from dataclasses import replace

import pytest

import dhd
from dhd.data import open_images
from dhd.data.demo_digits import printed_digits
from dhd.labelling.overlap import has_taught
from dhd.model.calibration import NEVER, Calibration
from dhd.model.onnx_model import OnnxModel
from tests.model.formats.write import FOLDER, three_classes

pytestmark = pytest.mark.slow


def test_a_trained_model_knows_all_but_its_held_out_images_in_any_form(model, printed, save_folders, tmp_path):
    model.save(tmp_path / "m.dhd")
    opened, folder = dhd.load(tmp_path / "m.dhd"), save_folders(tmp_path / "png", *printed)
    assert (~has_taught(open_images(folder), opened)).sum() == model.info()["source_images_scored"]
    assert not has_taught(open_images(printed[0] ^ 1), opened).any()
    assert opened.info()["labels_learnt"] == 0


def test_an_export_knows_them_too_and_warns_of_a_rule_that_answers_nothing(model, printed, tmp_path):
    stored = replace(model, calibration=Calibration(1.0, NEVER, {}, 0.05, {}, 0.9, 100, 0.0))
    stored.learnt_from = [open_images(printed[0] ^ 1).digest(0)[:8].hex(), *model.learnt_from]
    with pytest.warns(UserWarning, match="sends every image to review"):
        path = dhd.export(stored, tmp_path).files[0]
    assert OnnxModel(path).learnt_from == stored.learnt_from
    count = len(printed[1]) - model.info()["source_images_scored"]
    with pytest.warns(UserWarning, match=f"{count} of its images have taught .*model.onnx"):
        dhd.evaluate(path, printed)


def test_an_attached_source_scores_nothing_in_any_verb(own_modules, printed, save_folders, tmp_path):
    source, mixed = (tuple(part[:count] for part in printed) for count in (60, 90))
    model = dhd.attach(*own_modules, save_folders(tmp_path, *source), size=12, mean=[0.2] * 3, std=[0.5] * 3, memory=0)
    left_out = "60 of its images are left out"
    with pytest.warns(UserWarning, match=left_out):
        assert dhd.calibrate(model, mixed).calibration.images == 30
    with pytest.warns(UserWarning, match=left_out):
        verdict = dhd.adapt(model, mixed[0], labelled=mixed, steps=1).verdict
    assert verdict.labelled.after.n == 30
    assert dhd.adapt(model, mixed[0], learn_from=mixed, steps=1).verdict.measured.labels == 30
    with pytest.warns(UserWarning, match=f"{left_out}|60 of its images have taught") as said:
        rows = dhd.compare(model, mixed[0], "shot", seeds=1, steps=1, labelled=mixed, source_test=source).rows
    assert rows[0]["accuracy"] == verdict.labelled.before.accuracy
    assert len({str(one.message) for one in said}) == 2
    with pytest.raises(dhd.DhdError, match="cannot measure it"):
        dhd.calibrate(model, source)


def test_a_file_of_version_2_knows_its_labels_and_its_memory(tmp_path):
    model = dhd.load(FOLDER / "version-2-timm.dhd")
    model.save(tmp_path / "m.dhd")
    target = open_images(three_classes(*printed_digits(750, seed=1))[0][:6] // 2 + 40)
    assert has_taught(target, dhd.load(tmp_path / "m.dhd")).tolist() == [True] * 3 + [False] * 3
    model = dhd.load(FOLDER / "version-2-small.dhd")
    memory = model.source.memory.replayed.of_source
    with pytest.warns(UserWarning, match="was trained on '0'"):
        model.evaluate((memory.images, memory.labels))
    with pytest.raises(dhd.DhdError, match="was trained on '0'"):
        dhd.calibrate(model, (memory.images, memory.labels))
