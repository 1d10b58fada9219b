import csv

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.data import open_images
from dhd.data.batches.samples import content_order
from dhd.data.images import stretches
from dhd.model.calibration import Calibration
from dhd.model.passes import answered
from tests.clusters import pretended_ray  # noqa: F401
from tests.sources import png, write_tar

BROKEN = 5, 8, 9, 10, 11


@pytest.fixture
def folder(printed, tmp_path, monkeypatch):
    """Five stretches, of which the third is all broken."""
    monkeypatch.setattr(stretches, "STRETCH", 4)
    (tmp_path / "photos").mkdir()
    for index, image in enumerate(printed[0][:18]):
        Image.fromarray(image).save(path := tmp_path / "photos" / f"{index:02}.png")
        if index in BROKEN:
            path.write_bytes(path.read_bytes()[:60])
    return tmp_path / "photos"


def test_the_rows_before_a_broken_image_are_written(model, folder, tmp_path):
    model.save(tmp_path / "m.dhd")
    result = CliRunner().invoke(app, ["predict", str(tmp_path / "m.dhd"), str(folder)])
    assert "05.png" in str(result.exception)
    assert [row["image"] for row in csv.DictReader(result.stdout.splitlines())] == [f"0{at}.png" for at in range(5)]


@pytest.mark.usefixtures("pretended_ray")
@pytest.mark.filterwarnings("ignore:.*([Ss]kipped|could not be read)")
def test_on_ray_a_broken_image_is_a_row_for_review_or_is_skipped(model, folder):
    model = model.copy_to("cpu")
    model.calibration = Calibration(1.0, 0.0, {}, 0.5, {}, 0.9, 100, 1.0)
    alone, made = model.predict(dhd.Files(folder, skip_bad=True)), dhd.predict(model, folder, ray=True)
    good = [index for index in range(18) if index not in BROKEN]
    assert made.images == [f"{index:02}.png" for index in range(18)]
    assert [name in error for name, error in zip(made.images, made.errors, strict=True)] == made.review.tolist()
    assert np.flatnonzero(made.review).tolist() == list(BROKEN)
    assert [label for label in made.labels if label] == alone.labels
    np.testing.assert_allclose(made.probabilities[good], alone.probabilities, atol=1e-5)

    skipped = dhd.predict(model, dhd.Files(folder, skip_bad=True), ray=True)
    assert (skipped.images, skipped.labels, skipped.errors) == (alone.images, alone.labels, None)
    with pytest.warns(UserWarning, match="5 of 18"):
        images, answers = answered(model, folder, "cpu", "auto", True)
    _, right = answered(model, dhd.Files(folder, skip_bad=True), "cpu", "auto")
    assert list(map(images.name, range(len(images)))) == alone.images
    for ours, theirs in zip([answers.drift, *answers.clues], [right.drift, *right.clues], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-3)


@pytest.mark.usefixtures("pretended_ray")
def test_a_job_that_can_read_nothing_fails_and_writes_nothing(model, folder, tmp_path):
    with pytest.raises(dhd.DhdError, match=r"no image that Ray's workers can read.*08\.png"):
        dhd.predict(model, [folder / "08.png", folder / "absent.png"], out=tmp_path / "p.csv", ray=True)
    assert not (tmp_path / "p.csv").exists()


@pytest.mark.usefixtures("pretended_ray")
@pytest.mark.filterwarnings("ignore:.*([Ss]kipped|could not be read)")
def test_on_ray_a_table_may_have_boxes_and_sites_and_a_missing_file(model, folder):
    rows = [f"{index:02}.png,{index},1,12,14,{'ab'[index % 2]}" for index in (0, 1, 2, 99)]
    (table := folder / "boxes.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax,camera", *rows]))
    made, alone = dhd.predict(model, table, ray=True), model.predict(dhd.Files(table, skip_bad=True))
    assert (made.labels, made.boxes[:3]) == ([*alone.labels, ""], alone.boxes)
    assert {site: one.n for site, one in dhd.drift(model, table, by="camera", ray=True).by.items()} == {"a": 2, "b": 1}


@pytest.mark.usefixtures("pretended_ray")
def test_on_ray_a_shards_rows_go_missing_only_on_request(model, printed, tmp_path):
    write_tar(tmp_path / "a.tar", {"0.png": png(printed[0][0])})
    (tmp_path / "b.tar").write_bytes((tmp_path / "a.tar").read_bytes()[:600])
    with pytest.raises(dhd.DhdError, match=r"b\.tar is cut off.*--skip-bad"):
        dhd.predict(model, tmp_path, ray=True)
    with pytest.warns(UserWarning, match=r"Skipped: .*b\.tar"):
        assert dhd.predict(model, dhd.Files(tmp_path, skip_bad=True), ray=True).images == ["a.tar#0.png"]


def test_an_image_that_only_the_work_refuses_is_found():
    def widths(images):
        found = [images.read(index).shape[1] for index in range(len(images))]
        if 9 in found:
            raise dhd.DhdError("Too wide.")
        return found

    images = open_images([np.zeros((2, 2), "B"), np.zeros((2, 9), "B"), "absent.png", np.zeros((2, 5), "B")])
    result, faults = stretches.without_broken(widths, images)
    assert (result, sorted(faults), str(faults[1])) == ([2, 5], [1, 2], "1: Too wide.")


def test_ordering_by_content_keeps_no_digest_of_a_large_set(folder, monkeypatch):
    monkeypatch.setattr(stretches, "_REMEMBERED", 10)
    images = open_images(folder)
    order = stretches.by_content(images.subset(range(3, 18)))
    assert not any(images._measured.values())
    assert order.tolist() == content_order(images.subset(range(3, 18)))


@pytest.mark.slow
@pytest.mark.usefixtures("pretended_ray")
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["own modules", "checkpoint"])
def test_an_attached_model_travels(kind, own_modules, printed, tmp_path):
    if kind == "checkpoint":
        torch.save(torchvision.models.squeezenet1_1(num_classes=4).state_dict(), tmp_path / "best.pt")
        model = dhd.attach("torchvision/squeezenet1_1", weights=tmp_path / "best.pt", classes=list("abcd"), size=32)
    else:
        model = dhd.attach(*own_modules, classes=list("abcd"), size=12)
    images = printed[0][:20]
    np.testing.assert_allclose(dhd.predict(model, images, ray=True).probabilities, model.predict(images).probabilities)
