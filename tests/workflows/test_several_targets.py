import csv
import json
from pathlib import Path

import pytest

import dhd
from dhd.cli import main
from dhd.data.images.conversion import PLAIN
from dhd.data.sets.several import as_one
from tests.sources import names_of, pictures, write_video

QUICK = {"steps": 4, "select": False, "device": "cpu"}


@pytest.fixture
def sites(handwritten, save_folders, tmp_path, monkeypatch):
    """Two folders whose images have the same names."""
    monkeypatch.chdir(tmp_path)
    for name, part in ("north", slice(30)), ("south", slice(30, 60)):
        save_folders(tmp_path / name, handwritten[0][part], ["0"] * 30)
    return ["north", "south"]


def test_they_give_the_weights_of_their_images_in_one_set(model, sites, handwritten, same_weights, tmp_path):
    together = dhd.adapt(model, sites, **QUICK)
    assert together.verdict.images == 60
    assert same_weights(together, dhd.adapt(model, tmp_path, **QUICK))
    assert not same_weights(together, dhd.adapt(model, sites[:1], **QUICK))


def test_a_list_of_image_files_stays_one_set(sites, tmp_path):
    files = sorted(tmp_path.glob("north/*/*"))
    assert as_one(files, PLAIN) is files


def test_the_names_of_several_videos_frames_read_back(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    clips = [write_video(Path(name), pictures(2, len(name))) for name in ("a.mp4", "yard/a.mp4")]
    names = names_of(as_one(clips, PLAIN))
    assert names == [f"{clip}#t={time}" for clip in ("a.mp4", "yard/a.mp4") for time in ("0.000", "0.100")]


@pytest.mark.slow
def test_labels_that_were_asked_of_both_teach(model, sites, capfd, monkeypatch, tmp_path):
    def run(line):
        monkeypatch.setattr("sys.argv", ["dhd", *line.split(), "--json"])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()
        return json.loads(capfd.readouterr().out)

    model.save("m.dhd")
    asked = run("suggest m.dhd north south --n 12 --out ask.csv")["images"]
    assert {name.split("/")[0] for name in asked} == set(sites)
    assert all((tmp_path / name).is_file() for name in asked)
    with (tmp_path / "labels.csv").open("w") as file:
        csv.writer(file).writerows([("image", "label"), *zip(asked, model.classes * 12, strict=False)])
    verdict = run("adapt m.dhd north south --learn-from labels.csv --steps 4 --out n.dhd")["verdict"]
    assert (verdict["images"], verdict["measured"]["labels"]) == (60, 12)
