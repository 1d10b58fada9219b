import csv
import json
import tarfile
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import dhd
from dhd.data import open_images
from dhd.data.tables.cells import as_text
from dhd.labelling.given import open_given
from dhd.report.pages.asking import Questions, write_questions


def fill_table(path, labels):
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines(keepends=True))
    assert header == ["image", "label"]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header, *([row[0], as_text(one)] for row, one in zip(rows, labels, strict=True))])


def accept_guesses(path):
    """As Label Studio exports tasks whose predictions have all been accepted."""
    path.write_text(json.dumps([{**one, "annotations": one["predictions"]} for one in json.loads(path.read_text())]))


def read_back(path, target, model):
    labels = open_given([path], target, model.classes, new_classes=True)
    return {labels.images.name(at): labels.classes[label] for at, label in enumerate(labels.labels.tolist())}


NAMES = st.text("aé猫 ,;\"'=+-@%#?&<1.", min_size=1, max_size=8)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*look alike")
@settings(max_examples=25, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(names=st.lists(NAMES, min_size=1, max_size=3, unique=True), classes=st.lists(NAMES, min_size=3, max_size=3))
def test_what_is_written_reads_back_the_same(model, tmp_path_factory, names, classes):
    folder, elsewhere = tmp_path_factory.mktemp("field"), tmp_path_factory.mktemp("elsewhere")
    for shade, name in enumerate(names):
        Image.new("L", (4, 4), shade).save(folder / f"{name.lstrip('.')}{shade}.png")
    target, count = open_images(folder), len(names)
    questions = Questions(target, classes, list(range(count)), [0.5] * count)
    for name in "ask.csv", "ask.json":
        write_questions(elsewhere / name, questions)
    fill_table(elsewhere / "ask.csv", classes[:count])
    accept_guesses(elsewhere / "ask.json")
    for name in "ask.csv", "ask.json":
        assert read_back(elsewhere / name, target, model) == dict(zip(questions.names, classes, strict=False))
    assert [choice.get("value") for choice in ElementTree.parse(elsewhere / "ask.xml").iter("Choice")] == classes


def test_a_round_is_seeded_ignores_the_order_and_skips_what_is_labelled(model, handwritten):
    images, labels = handwritten
    first = np.array(dhd.suggest(model, images, 30), int)
    assert first.tolist() == [len(images) - 1 - int(name) for name in dhd.suggest(model, images[::-1], 30)]
    assert set(first) != set(map(int, dhd.suggest(model, images, 30, seed=1)))
    second = np.array(dhd.suggest(model, images, 30, learn_from=(images[first], labels[first])), int)
    assert len({*first, *second}) == 60


def test_images_without_files_are_known_again_by_their_place(model, handwritten, tmp_path):
    images = handwritten[0]
    names = dhd.suggest(model, images, 4, out=tmp_path / "ask.csv")
    fill_table(tmp_path / "ask.csv", ["1", "", "2", ""])
    assert read_back(tmp_path / "ask.csv", open_images(images), model) == {names[0]: "1", names[2]: "2"}
    dhd.suggest(model, images, 4, out=tmp_path / "ask.json")
    assert "$picture" in (tmp_path / "ask.xml").read_text()
    accept_guesses(tmp_path / "ask.json")
    assert read_back(tmp_path / "ask.json", open_images(images), model).keys() == set(names)


def test_a_name_beside_the_table_and_in_the_target_has_to_be_spelt_out(model, save_folders, printed, tmp_path):
    target = open_images(save_folders(tmp_path / "field", printed[0][:1], "0"))
    beside = open_images(save_folders(tmp_path / "other", printed[0][1:2], "0"))
    (tmp_path / "other" / "l.csv").write_text("image,label\n0/0.png,1\n")
    with pytest.raises(dhd.DhdError, match="one image beside the table, and another in"):
        open_given([tmp_path / "other" / "l.csv"], target, model.classes, False)
    (tmp_path / "other" / "l.csv").write_text(f"image,label\n{tmp_path}/other/0/0.png,1\n")
    assert open_given([tmp_path / "other" / "l.csv"], target, model.classes, False).images.digest(0) == beside.digest(0)
    (tmp_path / "l.csv").write_text("image,label\n0/0.png,1\n0/9.png,1\n")
    with pytest.raises(dhd.DhdError, match=r"line 3: .* has no image 0/9\.png"):
        open_given([tmp_path / "l.csv"], target, model.classes, False)


def test_too_few_images_and_bad_arguments(model, handwritten, tmp_path):
    images = handwritten[0][[0, 0, 1]]
    with pytest.warns(UserWarning, match="only 2 images"):
        assert len(dhd.suggest(model, images, 3)) == 2
    assert dhd.suggest(model, images[:1], 1) == ["0"]
    for options, message in (
        ({"n": 0}, "at least 1"),
        ({"out": tmp_path / "ask.txt"}, "must end in"),
        ({"learn_from": (images, [0, 0, 1])}, "labelled already"),
    ):
        with pytest.raises(dhd.DhdError, match=message):
            dhd.suggest(model, images, **options)


def test_a_filled_table_is_not_overwritten(model, handwritten, save_folders, tmp_path):
    target, table = save_folders(tmp_path / "field", handwritten[0][:20], ["x"] * 20), tmp_path / "ask.csv"
    for _ in "first", "again, while it is empty":
        dhd.suggest(model, target, 4, out=table)
    fill_table(table, "0123")
    filled = table.read_bytes()
    with pytest.raises(dhd.DhdError, match="holds labels"):
        dhd.suggest(model, target, 4, out=table)
    assert table.read_bytes() == filled
    assert len(dhd.suggest(model, target, 2, learn_from=(table, table))) == 2


def test_an_image_inside_a_file_travels_in_its_task(model, handwritten, tmp_path):
    (tmp_path / "data").mkdir()
    Image.fromarray(handwritten[0][0]).save(tmp_path / "a.png")
    with tarfile.open(tmp_path / "data" / "0.tar", "w") as shard:
        shard.add(tmp_path / "a.png", "a.png")
    images = open_images(tmp_path / "data")
    write_questions(tmp_path / "ask.json", Questions(images, model.classes, [0], [0.5]))
    assert json.loads((tmp_path / "ask.json").read_text())[0]["data"]["picture"].startswith("data:image/jpeg")
    accept_guesses(tmp_path / "ask.json")
    assert read_back(tmp_path / "ask.json", images, model).keys() == {"0.tar#a.png"}
