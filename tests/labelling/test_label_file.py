import csv
import io
import math

import numpy as np
import pytest
from PIL import Image

from dhd.data import Files, open_images
from dhd.errors import DhdError
from dhd.labelling.given import open_given
from dhd.labelling.label_file import LabelFile

NAMES, CLASSES = ["a.png", "b.png", "c.png", "=d,é.png"], ["1", "2", "=1+1", "猫"]


@pytest.fixture
def target(tmp_path):
    (tmp_path / "field").mkdir()
    for shade, name in enumerate(NAMES):
        Image.new("L", (8, 8), shade).save(tmp_path / "field" / name)
    images = open_images(tmp_path / "field")
    return images.subset(np.argsort([images.read(at).max() for at in range(4)]))


def labels_in(path, target):
    """Each labelled image's shade, and its class."""
    given = open_given([path], target, CLASSES, False)
    return {int(given.images.read(at).max()): CLASSES[label] for at, label in enumerate(given.labels.tolist())}


def test_answers_are_appended_and_one_that_changes_keeps_its_row_and_weight(target, tmp_path):
    file = LabelFile(Files(path := tmp_path / "new" / "l.csv"), target)
    file.write(target, 3, "=1+1", "", 0.5, False)
    first, node = path.read_bytes(), path.stat().st_ino
    file.write(target, 0, "1", "", 1.0, True)
    file.write(target, 1, "", "none of these", 2.0, False)
    assert path.read_bytes().startswith(first)
    assert path.stat().st_ino == node
    file.write(target, 2, "1", "", 1.25, False)
    file.write(target, 2, "", "skipped", 1.25, False)
    LabelFile(Files(path), target).write(target, 1, "猫", "", 2.0, False)
    assert list(csv.reader(io.StringIO(path.read_text("utf-8")))) == [
        ["image", "label", "dhd_note", "dhd_weight", "dhd_check"],
        ["'=d,é.png", "'=1+1", "", "0.5", ""],
        ["a.png", "1", "", "1", "check"],
        ["b.png", "猫", "", "2", ""],
        ["c.png", "", "skipped", "1.25", ""],
    ]
    assert labels_in(path, target) == {3: "=1+1", 1: "猫"}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("image,label\r\na.png,1\r\nb.png,2\r\nc.png,\r\n", "utf-8"),
        ('image,label,note\r\n"a.png","1",""\r\n"b.png","2",""\r\n"c.png","",""\r\n', "utf-8"),
        ('Batch 7\n\nsite;Class;File;note\nSüd;1;a.png;"x;\ny"\n\nNord;2;b.png', "cp1252"),
        ("file\tlabel\tweight\r\nfield/a.png\t1\t0\r\nfield/b.png\t2\t-3\r\n", "utf-16"),
        ("path,label\n{here}/field/a.png,1\npath,label\n{here}/field/b.png,2\n", "utf-8-sig"),
        ("image,label\na.png,1.0\nb.png,2.0\n", "utf-8"),
        ("filename, 1, 2\na.png, 1, 0\nb.png, 0, 1\n", "utf-8"),
        ("annotation_id,choice,image\n1,1,a.png\n2,2,b.png\n3,2,b.png\n", "utf-8"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not UTF-8")
def test_a_users_table_goes_on_and_loses_nothing(text, encoding, target, tmp_path):
    text, path = text.format(here=tmp_path), tmp_path / "l.csv"
    path.write_bytes(text.encode(encoding))
    file = LabelFile(Files(path), target)
    file.begin(NAMES)
    file.write(target, 2, "2", "", 0.5, False)
    file.write(target, 3, "1", "", 2.0, False)
    assert labels_in(path, target) == {0: "1", 1: "2", 2: "2", 3: "1"}
    now = path.read_bytes().decode(encoding)
    assert now.count("c.png") == 1
    kept = [line.replace(".0", "").replace(", ", ",") for line in text.splitlines() if "c.png" not in line]
    assert all(line in now for line in kept)
    file.write(target, 0, "2", "", math.nan, False)
    file.write(target, 1, "", "none of these", math.nan, False)
    assert labels_in(path, target) == {0: "2", 2: "2", 3: "1"}
    assert target.digest(1) in open_given([path], target, CLASSES, False).aside


def test_another_image_of_the_same_name_keeps_its_label(target, tmp_path):
    for shade, name in (8, "a.png"), (9, "z.png"):
        Image.new("L", (8, 8), shade).save(tmp_path / name)
    (path := tmp_path / "l.csv").write_text("image,label\na.png,1\nz.png,1\n")
    file = LabelFile(Files(path), target)
    for label in "2", "猫":
        file.write(target, 0, label, "", 1.0, False)
        assert labels_in(path, target) == {8: "1", 9: "1", 0: label}


def test_an_answer_that_measures_nothing_is_written_so_that_it_opens(target, tmp_path):
    LabelFile(Files(path := tmp_path / "l.csv"), target).write(target, 0, "1", "", 0.0, False)
    assert labels_in(path, target) == {0: "1"}


def test_what_is_written_meanwhile_stays(target, tmp_path):
    file = LabelFile(Files(path := tmp_path / "l.csv"), target)
    file.write(target, 0, "1", "", 1.0, False)
    path.write_bytes(path.read_bytes() + b"b.png,2")
    file.write(target, 0, "2", "", 1.0, False)
    assert labels_in(path, target) == {0: "2", 1: "2"}


@pytest.mark.parametrize("text", ["", "image,label\n", "image,label\r\nc.png,\r\nb.png,\r\n"])
def test_a_table_without_answers_is_begun(text, target, tmp_path):
    (path := tmp_path / "l.csv").write_text(text)
    LabelFile(Files(path), target).write(target, 2, "1", "", 1.0, False)
    assert labels_in(path, target) == {2: "1"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'image,label,note\na.png,1,"open\n', "line 2: a quote is out of place"),
        (b"image,answer\na.png,1\n", "--label-column"),
        (b"image,label,site\na.png,1,S\xfcd\n", "cannot hold '猫'"),
        (b"image,label\na.png,1\ngone.png,1\n", "has no image gone.png"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*not UTF-8")
def test_a_table_that_could_be_damaged_is_refused_untouched(content, message, target, tmp_path):
    (path := tmp_path / "l.csv").write_bytes(content)
    with pytest.raises(DhdError, match=message):
        LabelFile(Files(path), target).begin(CLASSES)
    assert path.read_bytes() == content


def test_a_write_that_fails_leaves_no_part_of_its_row(target, tmp_path, monkeypatch):
    file = LabelFile(Files(path := tmp_path / "l.csv"), target)
    file.write(target, 0, "1", "", 1.0, False)
    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError(28, "No space left on device")))
    with pytest.raises(DhdError, match="No space left"):
        file.write(target, 1, "2", "", 1.0, False)
    assert path.read_bytes() == before
