"""Every form of boxes against crops that Pillow has cut and saved."""

import json
import pickle

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

from dhd.data import Files, open_column, open_images, open_labelled
from dhd.errors import DhdError
from tests.sources import names_of, png, read_all, same, write_parquet

WIDTH, HEIGHT, CLASSES = 53, 37, ["bolt", "nut"]
BOXES = [("a.png", 1, (0, 0, 20, 11)), ("a.png", 0, (7, 5, 53, 37)), ("b.jpg", 1, (30, 2, 41, 33))]
NAMES = ["a.png#xywh=0,0,20,11", "a.png#xywh=7,5,46,32", "b.jpg#xywh=30,2,11,31"]


def sized(x, y, right, bottom):
    return [x, y, right - x, bottom - y]


def centred(x, y, right, bottom):
    shares = (x + right) / 2 / WIDTH, (y + bottom) / 2 / HEIGHT, (right - x) / WIDTH, (bottom - y) / HEIGHT
    return [round(share, 6) for share in shares]


def outline(x, y, right, bottom):
    return [x / WIDTH, bottom / HEIGHT, (x + 1) / WIDTH, y / HEIGHT, right / WIDTH, (y + 1) / HEIGHT]


def record(x, y, right, bottom):
    text = json.dumps({"height": bottom - y, "left": x, "top": y, "width": right - x})
    return ['"{}"'.format(text.replace('"', '""'))]


@pytest.fixture
def crops(tmp_path):
    """b.jpg is stored on its side, and c.png has no box."""
    (tmp_path / "images").mkdir()
    first, second = np.random.default_rng(0).integers(256, size=(2, HEIGHT, WIDTH, 3), dtype=np.uint8)
    for name in "a.png", "c.png":
        Image.fromarray(first).save(tmp_path / "images" / name)
    (exif := Image.Exif())[0x112] = 6
    Image.fromarray(np.rot90(second)).save(tmp_path / "images/b.jpg", exif=exif)
    with Image.open(tmp_path / "images/b.jpg") as stored:
        upright = {"a.png": Image.fromarray(first), "b.jpg": stored.rotate(-90, expand=True)}
    return [np.array(upright[name].crop(box)) for name, _, box in BOXES]


def table(folder, header, cells, extra=""):
    rows = [",".join(map(str, [name, CLASSES[label], *cells(*box)])) for name, label, box in BOXES]
    (folder / "t.csv").write_text("\n".join([f"filename,class,{header}", *rows, extra]))
    return folder / "t.csv"


def coco(folder, scale=1):
    ids = {"a.png": 9, "b.jpg": 4, "c.png": 5}
    whole = {
        "images": [
            {"id": id, "file_name": name, "width": scale * WIDTH, "height": scale * HEIGHT} for name, id in ids.items()
        ],
        "annotations": [
            {"image_id": ids[name], "category_id": 7 - label, "bbox": [scale * one for one in sized(*box)]}
            for name, label, box in BOXES
        ],
        "categories": [{"id": 6, "name": "nut"}, {"id": 7, "name": "bolt"}],
    }
    (folder / "coco.json").write_text(json.dumps(whole))
    return folder / "coco.json"


def yolo(folder, texts="labels", numbers=centred):
    (folder / texts).mkdir(exist_ok=True)
    (folder / texts / "c.txt").write_text("")
    for name, label, box in BOXES:
        with (folder / texts / name).with_suffix(".txt").open("a") as file:
            print(label, *numbers(*box), file=file)
    (folder / "data.yaml").write_text("path: .\ntrain: images\nnames:\n  0: bolt\n  1: nut\n")
    return folder / texts


def parquet_table(folder):
    rows = [{"path": name, "label": CLASSES[label], "xyxy": list(box)} for name, label, box in BOXES]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), folder / "t.parquet")
    return folder / "t.parquet"


def shard(folder):
    contents = [(folder / "images" / name).read_bytes() for name, *_ in BOXES]
    edges = dict(zip(("x1", "y1", "x2", "y2"), zip(*(box for *_, box in BOXES), strict=True), strict=True))
    return write_parquet(folder / "s.parquet", contents, [label for _, label, _ in BOXES], CLASSES, **edges)


FORMS = {
    "corners": lambda at: table(at, "width,height,xmin,ymin,xmax,ymax", lambda *box: (WIDTH, HEIGHT, *box)),
    "fractions": lambda at: table(at, "Roi.X1,Roi.Y1,Roi.X2,Roi.Y2", lambda *box: [one + 0.3 for one in box]),
    "sizes": lambda at: table(at, "bbox_x,bbox_y,bbox_width,bbox_height", sized),
    "centres": lambda at: table(at, "x_center,y_center,w,h", centred),
    "told": lambda at: Files(table(at, "bbox", lambda *box: [f'"{list(box)}"']), boxes="xyxy"),
    "a record": lambda at: table(at, "box", record),
    "parquet table": parquet_table,
    "shard": shard,
    "coco": coco,
    "coco of larger images": lambda at: coco(at, 3),
    "yolo's labels": yolo,
    "yolo's whole folder": lambda at: yolo(at).parent,
    "yolo's outlines": lambda at: yolo(at, numbers=outline),
    "yolo beside the images": lambda at: yolo(at, "images"),
    "a detector's output": lambda at: Files(yolo(at, "found"), at / "images"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_saved_crops(tmp_path, crops, form, model):
    data = FORMS[form](tmp_path)
    labelled = open_labelled(data)
    images = pickle.loads(pickle.dumps(open_images(data)))
    assert [images.box(index) for index in range(3)] == [box for *_, box in BOXES]
    assert same(images, crops)
    assert labelled.labels == ["nut", "bolt", "nut"]
    assert form == "shard" or [name.removeprefix("images/") for name in names_of(images)] == NAMES
    assert [*map(images.digest, range(3))] == [*map(open_images(FORMS["corners"](tmp_path)).digest, range(3))]
    assert len(set(map(images.digest, range(3)))) == 3
    (saved := tmp_path / "crops").mkdir()
    for number, crop in enumerate(crops):
        (saved / f"{number}.png").write_bytes(png(crop))
    np.testing.assert_array_equal(model.predict(images).probabilities, model.predict(saved).probabilities)


def test_a_crops_name_reads_back_and_is_not_cropped_twice(tmp_path, crops):
    rows = [f'"{name}",{",".join(map(str, box))},north' for name, (*_, box) in zip(NAMES, BOXES, strict=True)]
    (tmp_path / "p.csv").write_text("\n".join(["image,xmin,ymin,xmax,ymax,site", *rows]))
    assert same(open_images(tmp_path / "p.csv"), crops)
    assert open_column(tmp_path / "p.csv", "site") == dict.fromkeys(NAMES, "north")


@pytest.mark.parametrize("form", ["corners", "coco", "shard"])
def test_boxes_can_be_ignored(tmp_path, crops, form):
    images = open_images(Files(FORMS[form](tmp_path), boxes="none"))
    assert [one.shape for one in read_all(images)] == [(HEIGHT, WIDTH, 3)] * 3


def test_a_box_is_clipped_and_one_outside_is_broken(tmp_path, crops):
    path = table(tmp_path, "x1,y1,x2,y2", lambda *box: box, "a.png,nut,-5,-5,20,11\nc.png,,,,,\na.png,nut,60,0,70,9")
    with pytest.warns(UserWarning, match="1 row.* no box"):
        images = open_images(path)
    assert same(images.subset([3]), crops[:1])
    with pytest.raises(DhdError, match=r"a\.png#xywh=60,0,10,9 holds nothing of its image, which is 53 × 37"):
        images.read(4)


@pytest.mark.parametrize(
    ("header", "cells", "message"),
    [
        ("x,y,w,h", centred, "line 2: the box .* --boxes xyxy, xywh or cxcywh"),
        ("bbox", lambda *box: [f'"{box}"'], "line 2: the box .* --boxes xyxy, xywh or cxcywh"),
        ("x1,y1,x2,y2", lambda *box: [*box[:3], '"1,200"'], "1,200 could be thousands or a fraction"),
        ("x1,y1,x2,y2", lambda *box: [*box[:3], ""], "line 2: a box is four numbers"),
        ("x1,y1,x2,y2", lambda *box: [*box[:3], "nan"], "line 2: a box is four numbers"),
    ],
)
def test_an_unclear_box_is_refused(tmp_path, crops, header, cells, message):
    with pytest.raises(DhdError, match=message):
        open_images(table(tmp_path, header, cells))


def test_a_column_called_box_may_hold_a_cartons_number(tmp_path, crops):
    assert not open_images(table(tmp_path, "box", lambda *box: box[:1])).has_boxes()


def test_a_folders_own_table_of_boxes_does_not_label_whole_images(tmp_path, crops):
    table(tmp_path / "images", "x1,y1,x2,y2", lambda *box: box).rename(tmp_path / "images/labels.csv")
    with pytest.raises(DhdError, match="Pass it in place of its folder"):
        open_labelled(tmp_path / "images")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("b.txt", "0 0.5 0.5 0.2 0.2\n0 30 20 10 10", r"b\.txt, line 2: .*from 0 to 1"),
        ("b.txt", "2 0.5 0.5 0.2 0.2", r"data\.yaml: .*only 2 names"),
        ("gone.txt", "0 0.5 0.5 0.2 0.2", r"gone\.txt has no image"),
    ],
)
def test_a_faulty_yolo_file_is_named(tmp_path, crops, name, text, message):
    (yolo(tmp_path) / name).write_text(text)
    with pytest.raises(DhdError, match=message):
        open_labelled(tmp_path)


def test_yolos_parts_are_labelled_one_at_a_time(tmp_path, crops):
    yolo(tmp_path)
    for kind in "images", "labels":
        for path in sorted((tmp_path / kind).iterdir()):
            (part := path.parent / ("val" if path.stem == "b" else "train")).mkdir(exist_ok=True)
            path.rename(part / path.name)
    with pytest.raises(DhdError, match="train, val"):
        open_labelled(tmp_path)
    labelled = open_labelled(tmp_path / "labels/val")
    assert (labelled.labels, names_of(labelled.images)) == (["nut"], NAMES[2:])


@pytest.mark.parametrize("about", [None, "kpt_shape: [1, 2]\nnames: [bolt, nut]"])
def test_what_may_be_key_points_is_no_outline(tmp_path, crops, about):
    yolo(tmp_path, numbers=outline)
    (tmp_path / "data.yaml").write_text(about) if about else (tmp_path / "data.yaml").unlink()
    with pytest.raises(DhdError, match=r"a\.txt, line 1: .*Key points"):
        open_images(tmp_path)


def test_class_folders_keep_their_labels_with_boxes_beside_the_images(tmp_path, crops):
    yolo(tmp_path, "images")
    for path in sorted((tmp_path / "images").iterdir()):
        (tmp_path / "set" / path.stem).mkdir(parents=True, exist_ok=True)
        path.rename(tmp_path / "set" / path.stem / path.name)
    with pytest.warns(UserWarning, match=r"--boxes cxcywh|3 \.txt"):
        labelled = open_labelled(tmp_path / "set")
    assert (labelled.labels, labelled.images.has_boxes()) == (["a", "b", "c"], False)
    assert same(open_images(Files(tmp_path / "set", boxes="cxcywh")), crops)


def test_one_label_file_does_not_hide_a_folders_other_images(tmp_path, crops):
    (tmp_path / "images/a.txt").write_text("0 0.5 0.5 0.2 0.2")
    with pytest.warns(UserWarning, match=r"2 image\(s\) without one"):
        assert len(open_images(tmp_path / "images")) == 1


@pytest.mark.parametrize(
    ("header", "cells", "labels"),
    [
        ("left,top,right,bottom", ["1,0,0,0", "0,0,1,0"], ["left", "right"]),
        ("H,W,X,Y", ["0,0,0,1", "0,1,0,0"], ["Y", "W"]),
        ("label,h,v,w,x,y", ["h,.6,.1,.1,.1,.1", "v,.1,.6,.1,.1,.1"], ["h", "v"]),
        ("label,x1,y1,x2,y2,x3,y3", ["a,2,2,9,9,4,7", "b,3,3,8,8,5,7"], ["a", "b"]),
        ("cls,bolt,nut", ["7,1,0", "8,0,1"], ["bolt", "nut"]),
    ],
)
def test_other_columns_of_such_names_keep_their_meaning(tmp_path, crops, header, cells, labels):
    (tmp_path / "t.csv").write_text(f"image,{header}\na.png,{cells[0]}\nc.png,{cells[1]}")
    labelled = open_labelled(tmp_path / "t.csv")
    assert (names_of(labelled.images), labelled.labels) == (["a.png", "c.png"], labels)


@pytest.mark.parametrize(("form", "flag"), [("corners", "xywh"), ("coco", "xyxy")])
def test_a_flag_for_other_data_does_not_overrule_a_files_own_form(tmp_path, crops, form, flag):
    with pytest.warns(UserWarning, match=f"not as {flag}"):
        assert same(open_images(Files(FORMS[form](tmp_path), boxes=flag)), crops)


def test_boxes_that_are_asked_for_and_not_found_get_a_warning(tmp_path, crops):
    with pytest.warns(UserWarning, match="whole images are read"):
        open_images(Files(table(tmp_path, "a,b,c,d", sized), boxes="xywh"))


@pytest.mark.parametrize(
    ("box", "message"), [("5,5,5.2,20", "under a pixel"), ("9,9,3,20", "under a pixel"), ("4,6,57,43", "crops already")]
)
def test_a_box_that_cannot_be_of_its_image_is_broken(tmp_path, crops, box, message):
    with pytest.raises(DhdError, match=message):
        open_images(table(tmp_path, "x1,y1,x2,y2", lambda *_: [box])).read(0)


@pytest.mark.parametrize("form", ["corners", "coco", "coco of larger images"])
def test_boxes_on_a_photo_that_was_not_turned_upright_are_refused(tmp_path, crops, form):
    path = FORMS[form](tmp_path)
    (exif := Image.Exif())[0x112] = 6
    Image.new("RGB", (WIDTH, HEIGHT)).save(tmp_path / "images/b.jpg", exif=exif)
    assert same(open_images(path).subset([0, 1]), crops[:2])
    with pytest.raises(DhdError, match=r"b\.jpg.*upright that is 37 × 53"):
        open_images(path).read(2)


def test_cocos_crowds_and_empty_boxes_are_left_out(tmp_path, crops):
    whole = json.loads(coco(tmp_path).read_text())
    odd = {"bbox": [1, 1, 9, 9], "iscrowd": 1}, {"bbox": [5, 5, 9, 0]}, {"bbox": [5, 5, 0.2, 9]}, {"bbox": []}
    whole["annotations"] += [{"image_id": 9, "category_id": 7} | one for one in odd]
    (tmp_path / "coco.json").write_text(json.dumps(whole))
    with pytest.warns(UserWarning, match=r"4 annotation\(s\)"):
        assert same(open_images(tmp_path / "coco.json"), crops)


@pytest.mark.parametrize("kind", ["images", "categories"])
def test_a_joined_coco_file_with_an_id_twice_is_refused(tmp_path, crops, kind):
    whole = json.loads(coco(tmp_path).read_text())
    whole[kind].append(whole[kind][0] | {"file_name": "c.png", "name": "washer"})
    (tmp_path / "coco.json").write_text(json.dumps(whole))
    with pytest.raises(DhdError, match=r"both .* have the id"):
        open_images(tmp_path / "coco.json")


@pytest.mark.parametrize("text", ["2 bolts on a bench", "12 5 30 20 3", ""])
def test_captions_and_other_numbers_are_no_boxes(tmp_path, crops, text):
    (tmp_path / "images/a.txt").write_text(text)
    with pytest.warns(UserWarning, match=r"1 \.txt"):
        assert len(open_images(tmp_path / "images")) == 3


def test_a_coco_file_without_boxes_labels_whole_images(tmp_path, crops):
    whole = json.loads(coco(tmp_path).read_text())
    whole["annotations"] = [{"image_id": 4, "category_id": 7}]
    (tmp_path / "coco.json").write_text(json.dumps(whole))
    labelled = open_labelled(tmp_path / "coco.json", partly=True)
    assert (names_of(labelled.images), labelled.labels) == (["b.jpg"], ["bolt"])
