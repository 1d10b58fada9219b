"""Tables as other tools write them."""

import json

import pytest
from PIL import Image

from dhd.data import Files, open_images, open_labelled
from dhd.errors import DhdError

SHADES = {"a": 10, "b 2": 20, "c": 30}
LABELS = ["cat", "target", "cat"]


@pytest.fixture
def table(tmp_path):
    (tmp_path / "photos").mkdir()
    for stem, shade in SHADES.items():
        Image.new("L", (2, 2), shade).save(tmp_path / f"photos/{stem}.png")

    def write(content, name="t.csv", **options):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return Files(tmp_path / name, tmp_path / "photos", **options)

    return write


def read(data, **options):
    opened = open_labelled(data, **options)
    return [opened.images.read(index).max() for index in range(len(opened.images))], opened.labels


def task(image, *chosen, question="kind", **fields):
    results = [{"from_name": question, "type": "choices", "value": {"choices": [name]}} for name in chosen]
    annotations = [{"result": [result], **fields} for result in results]
    guess = {"result": [{"from_name": question, "value": {"choices": ["guess"]}}]}
    return {
        "data": {"image": f"/data/local-files/?d=photos/{image}"},
        "annotations": annotations,
        "predictions": [guess],
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        "filename, cat, target\na.png, 1, 0\nb 2.png, 0, 1\nc.png, 1, 0",
        "id;label;target;cat;width\na;0,0;0,0;1,0;640\nb 2;0,0;1,0;0,0;640\nc;0,0;0,0;1,0;480",
        "image,cat,target\na.png,TRUE,\nb 2.png,,TRUE\nc.png,TRUE,FALSE",
        "id,label\na,cat\nb 2,target\nc,cat",
        "Image,,\nID,Image ID,Breed\n1,a,cat\n2,b 2,target\n3,c,cat",
        "id,Aufnahme,labels\n1,a.png,cat\n2,b 2.png,target\n3,c.png,cat",
        "annotation_id,choice,id,image\n1,cat,1,/data/local-files/?d=photos/a.png\n"
        "2,target,2,/data/local-files/?d=photos/b%202.png\n3,target,2,/data/local-files/?d=photos/b%202.png\n"
        "4,cat,3,http://localhost:8080/data/local-files/?d=photos/c.png",
        "choice,image\ncat,/data/upload/3/0a1b2c3d-a.png\ntarget,/data/upload/3/ffffffff-b%202.png\n"
        "cat,/data/upload/3/12345678-c.png",
        "choice,image\ncat,s3://bucket/photos/a.png\ntarget,s3://bucket/photos/b 2.png\ncat,s3://bucket/photos/c.png",
    ],
)
def test_other_tools_tables(table, content):
    assert read(table(content)) == ([10, 20, 30], LABELS)


@pytest.mark.filterwarnings("error")
def test_json_tables(table):
    rows = [(f"{stem}.png", label) for stem, label in zip(SHADES, LABELS, strict=True)]
    lines = "\r".join(json.dumps({"file_name": name, "label": [label], "size": {}}) for name, label in rows)
    short = [{"image": f"/data/local-files/?d={name}", "choice": label, "id": 1} for name, label in rows]
    full = [task(name, label, label, question=None) for name, label in rows]
    for content, name in (lines, "t.jsonl"), (short, "t.jsonl"), (full, "t.json"), (dict(rows), "t.json"):
        assert read(table(content, name)) == ([10, 20, 30], LABELS)
    fiftyone = {"classes": ["target", "cat"], "labels": {"a": 1, "b 2": {"label": 0}, "c": "cat", "gone": None}}
    assert read(table(fiftyone, "t.json"), partly=True) == ([10, 20, 30], LABELS)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("image,label\ngone.png,\na.png,\nb 2.png,dog\nc.png, ", "t.csv"),
        ("a.png\nb 2.png dog", "t.txt"),
        ([task("a.png"), task("b%202.png", "dog"), task("c.png", "cat", was_cancelled=True)], "t.json"),
    ],
)
def test_a_half_filled_table_gives_its_labelled_rows_on_request(table, content, name):
    assert read(table(content, name), partly=True) == ([20], ["dog"])
    with pytest.raises(DhdError, match=r"has no label\.|gone\.png cannot be read"):
        read(table(content, name))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("image,label\na.png,\n", "t.csv", "has no labels"),
        ([task("a.png")], "t.json", "has no labels"),
        ("image,site,kind\na.png,n,cat", "t.csv", "columns are 'image', 'site', 'kind'.*--label-column"),
        ("left,right,label\na.png,c.png,cat", "t.csv", "columns are 'left', 'right', 'label'.*--image-column"),
        ("image,cat,dog\na.png,1,0\nc.png,1,1", "t.csv", "line 3: 'cat' and 'dog' are several labels"),
        ('image,choice\na.png,"{""choices"": [""x"", ""y""]}"', "t.csv", "'x' and 'y' are several labels"),
        ("annotation_id,image,choice\n1,a.png,x\n2,a.png,y", "t.csv", "'x' and 'y' are several labels"),
        ([task("a.png", "x", "y")], "t.json", "record 1: 'x' and 'y' are several labels"),
        ([task("a.png", "x"), task("c.png", "y", question="light")], "t.json", "'image', 'kind', 'light'"),
        ([{"data": {}, "annotations": [1]}], "t.json", "not as Label Studio exports them"),
        ({"images": []}, "t.json", "not a list of records"),
        ('{"image": "a.png"}\n{"image', "t.jsonl", "line 2 is not valid JSON"),
        ("choice,image\nx,/data/upload/3/0a1b2c3d-a.png\ny,/data/upload/3/ffffffff-a.png", "t.csv", "no such file"),
    ],
)
def test_doubt_is_named(table, content, name, message):
    with pytest.raises(DhdError, match=message):
        read(table(content, name), partly=True)


def test_an_export_may_hold_its_images(table):
    picture = f'"data:image/jpeg;base64,{"A" * 200_000}"'
    assert read(table(f"choice,image,picture\ncat,/data/local-files/?d=a.png,{picture}")) == ([10], ["cat"])
    with pytest.raises(DhdError, match="holds images, not paths"):
        read(table(f"choice,image\ncat,{picture}"))


def test_roboflows_column_of_unlabelled_images_is_no_class(table):
    assert read(table("filename, cat, Unlabeled\na.png, 1, 0\nc.png, 0, 1"), partly=True) == ([10], ["cat"])


def test_named_columns_settle_it(table):
    content = "left,right,label,kind\na.png,c.png,cat,dog"
    assert read(table(content, image_column="right", label_column="Kind")) == ([30], ["dog"])
    with pytest.raises(DhdError, match=r"no column is named sort\. Its columns are 'left'"):
        read(table(content, image_column="right", label_column="sort"))
    assert read(table("image,cat,target\na.png,1,0\nc.png,0,1", label_column="target"))[1] == ["0", "1"]


@pytest.mark.filterwarnings("error")
def test_labels_of_0_and_1_beside_a_flag_are_not_a_column_a_class(table):
    assert read(table("image,target,is_valid\na.png,1,0\nb 2.png,0,0\nc.png,1,1"))[1] == ["1", "0", "1"]


def test_label_columns_that_differ_are_warned_about(table):
    with pytest.warns(UserWarning, match="read from label, though category differs"):
        assert read(table("image,category,label\na.png,pet,cat\nc.png,pet,dog"))[1] == ["cat", "dog"]


def test_an_id_with_two_files_is_refused(table, tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "photos/a.jpg")
    with pytest.raises(DhdError, match=r"a could be a\.jpg or a\.png"):
        read(table("id,label\na,cat"))


def test_whole_numbers_with_exponents(table):
    assert read(table("image,label\na.png,1E+00\nc.png,1.200000e+01"))[1] == ["1", "12"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,label\nphotos/c.png,cat\n./photos/b 2.png,target\nphotos/a.png,cat"),
        ("photos/_classes.csv", "filename, cat, target\na.png, 1, 0\nb 2.png, 0, 1\nc.png, 1, 0"),
        ("photos/metadata.jsonl", "\n".join(map('{{"file_name": "{}.png", "label": "{}"}}'.format, SHADES, LABELS))),
    ],
)
def test_a_folders_own_table_goes_before_its_folders(table, tmp_path, name, content):
    table(content, name)
    assert read(tmp_path) == ([10, 20, 30], LABELS)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("metadata.csv", "file_name,label\nphotos/a.png,cat", r"2 image\(s\) are not in metadata.csv"),
        ("metadata.csv", "file_name,flaw\nphotos/a.png,dent", "'file_name', 'flaw'.*--label-column.*move it out"),
        ("labels.csv", "file_name,label\nphotos/a.png,cat\nphotos/a.png,dog", "has two labels"),
        ("metadata.parquet", "", "not a Parquet file"),
    ],
)
def test_a_folders_table_is_never_passed_over(table, tmp_path, name, content, message):
    table(content, name)
    assert len(open_images(tmp_path)) == 3
    with pytest.raises(DhdError, match=message):
        read(tmp_path)
