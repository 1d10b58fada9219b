"""A video's frames, crops and a shard's rows in the verbs that count scenes or read their names back."""

import csv
import warnings

import numpy as np
import pytest
from PIL import Image

import dhd
from dhd.cli import main
from dhd.data import open_images
from dhd.labelling.given import open_given
from tests.sources import decoded_frames, names_of, png, write_parquet, write_video

pytestmark = pytest.mark.slow


def filmed(path, views, frames):
    """Each view for some frames, with a sensor's noise."""
    noise = np.random.default_rng(0).normal(0, 6, (len(views) * frames, *views.shape[1:], 3))
    return write_video(path, (views.repeat(frames, 0)[..., None] + noise).clip(0, 255).astype(np.uint8), "ffv1")


def scene_of(name, frames):
    return round(10 * float(name.partition("#t=")[2])) // frames


def test_suggest_asks_once_for_each_scene(model, handwritten, tmp_path):
    with pytest.warns(UserWarning, match="images left"):
        names = dhd.suggest(model, filmed(tmp_path / "a.mkv", handwritten[0][:8], 25), 20)
    assert len({scene_of(name, 25) for name in names}) == len(names) >= 6


def test_the_frames_of_two_scenes_are_too_few_for_the_drift_alarm(model, handwritten, tmp_path):
    few = filmed(tmp_path / "few.mkv", handwritten[0][:2], 60)
    assert model.drift(np.stack(decoded_frames(few))).drifted
    assert (model.drift(few).too_few, model.drift(few).n) == (True, 120)
    assert model.drift(filmed(tmp_path / "many.mkv", handwritten[0][:60], 2)).drifted


def test_a_stream_ends_at_a_videos_cut_and_can_be_finished(model, handwritten, tmp_path, monkeypatch, capfd):
    def run(*flags):
        line = "dhd stream m.dhd a.mkv --out n.dhd --predictions p.csv"
        monkeypatch.setattr("sys.argv", [*line.split(), *flags])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, len((tmp_path / "p.csv").read_text().splitlines()) - 1

    monkeypatch.chdir(tmp_path)
    model.save("m.dhd")
    content = (path := filmed(tmp_path / "a.mkv", handwritten[0][:24], 1)).read_bytes()
    path.write_bytes(content[: len(content) // 2])
    good = len(open_images(path)) - 1
    assert run() == (2, good)
    assert f"cut off after {good} frames" in capfd.readouterr().err
    with warnings.catch_warnings(action="ignore"):
        assert run("--resume", "--skip-bad") == (0, good)
    assert dhd.load("n.dhd").history[-1]["method"] == "crodobo"


def test_a_streams_predictions_carry_their_boxes(model, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    (tmp_path / "t.csv").write_text("image,x1,y1,x2,y2\na.png,0,1,5,6\na.png,2,3,8,9\n")
    assert dhd.Stream(model).step(tmp_path / "t.csv").boxes == [(0, 1, 5, 6), (2, 3, 8, 9)]


@pytest.mark.parametrize("form", ["video", "shard", "boxes"])
def test_what_suggest_asks_for_is_found_again(model, handwritten, tmp_path, form):
    views = handwritten[0][:30]
    height, width = views.shape[1:]
    if form == "video":
        target = filmed(tmp_path / "a.mkv", views, 1)
    elif form == "shard":
        target = write_parquet(tmp_path / "a.parquet", list(map(png, views)), [0] * 30, ["0"], ["same.png"] * 30)
    else:
        Image.fromarray(np.concatenate(views)).save(tmp_path / "a.png")
        rows = (f"a.png,0,{at * height},{width},{(at + 1) * height}\n" for at in range(30))
        (target := tmp_path / "boxes.csv").write_text("image,x1,y1,x2,y2\n" + "".join(rows))
    names = dhd.suggest(model, target, 5, out=tmp_path / "ask.csv")
    with (tmp_path / "ask.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    images = open_images(target)
    for folder in tmp_path, tmp_path / "elsewhere":
        folder.mkdir(exist_ok=True)
        with (folder / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header, *([row[0], "1", *row[2:]] for row in rows)])
        given = open_given([folder / "labels.csv"], images, model.classes, False).images
        assert {given.read(at).tobytes() for at in range(5)} == {
            images.read(names_of(images).index(name)).tobytes() for name in names
        }
