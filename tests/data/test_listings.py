import pytest
from PIL import Image

from dhd.data import open_images, open_labelled
from dhd.errors import DhdError

SHADES = {"set/cat/a 1.png": 10, "set/cat/b.png": 20, "set/hot dog/c.PNG": 30}


@pytest.fixture
def listing(tmp_path):
    for name, shade in SHADES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2), shade).save(tmp_path / name)

    def write(name, template, encoding="utf-8"):
        (tmp_path / name).write_bytes(template.format(*SHADES, root=tmp_path).encode(encoding))
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("a.txt", "{0} 1\n{1} 1\n{2} 0\n"),
        ("a.txt", "\ufeff{0} 7\r\n\r\n{1}\t7 \r\n# {1} 2\r\n{2}  3"),
        ("a.txt", "{root}/{0} 1\n{root}/{1} 1\n{root}/{2} 0\n"),
        ("a.txt", "{0} 1\nset\\cat\\b.png 1\n{2} 0\n"),
        ("a.lst", '"{0}" cat\n{1} cat\n{2} hot dog\n'),
        ("a.csv", "path,label\n{0},cat\n{1},cat\n{2},hot dog\n"),
        (
            "a.CSV",
            "\ufeffImage;;\r\n;;\r\nClass;Size;File Name\r\ncat;1,5;{0}\r\n;;\r\ncat;2;{1}\r\nhot dog;;{2}",
        ),
        (
            "a.csv",
            'Image\nimage, note, label\n{0}, "x,\ny", cat\n{1},,cat \nimage,note,label\n{2},,hot dog,\n',
        ),
        ("a.tsv", "\tIMAGE_PATH\tLabel\n0\t{0}\tcat\n1\t{1}\tcat\n2\t{2}\thot dog\n"),
    ],
)
def test_forms_give_the_same_data(listing, name, template):
    data = open_labelled(listing(name, template))
    assert data.labels == ["cat", "cat", "hot dog"]
    assert [data.images.read(index).max() for index in range(3)] == [10, 20, 30]
    assert data.images.name(2).endswith("set/hot dog/c.PNG")


@pytest.mark.parametrize("numbers", [["1", "0", "2"], ["1", "0", "0"], ["4", "4", "4"]])
def test_integers_that_disagree_with_the_folders_are_their_own_names(listing, numbers):
    template = "".join(f"{{{index}}} {number}\n" for index, number in enumerate(numbers))
    assert open_labelled(listing("a.txt", template)).labels == numbers


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("a.txt", "{0}\n{1}\n", "has no labels"),
        ("a.txt", "{0} 1\n\n{1}\n", "line 3: set/cat/b.png has no label"),
        ("a.csv", "path\n{0}\n{1}\n", "has no labels"),
        ("a.csv", "path,label\n{0},cat\n{1},\n", "line 3: set/cat/b.png has no label"),
    ],
)
def test_missing_labels_matter_only_when_they_are_needed(listing, name, template, message):
    path = listing(name, template)
    assert len(open_images(path)) == 2
    with pytest.raises(DhdError, match=message):
        open_labelled(path)


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("a.txt", "\n", "lists no images"),
        ("a.txt", "{0} 1\nset/lost.png 1\n", r"line 2: .*lost\.png cannot be read"),
        ("a.txt", "{0} 1\nhello\n", "line 2: 'hello' is not an image's path"),
        ("a.csv", "{0},cat\n", "no column named path"),
        ("a.csv", "path,label\n{0},cat, black\n", "line 2: more cells"),
        ("a.csv", 'path,label\n{0},"cat\n{1},cat\n', "quote left open"),
        ("a.csv", "path,label\n{0},cat\n,cat\n", "line 3: the column path is empty"),
    ],
)
def test_mistakes_are_named(listing, name, template, message):
    with pytest.raises(DhdError, match=f"{name}.*{message}"):
        open_images(listing(name, template))


def test_accents_as_macos_spells_them(listing, tmp_path):
    Image.new("L", (2, 2), 40).save(tmp_path / "caf\u00e9.png")
    assert open_images(listing("a.txt", "cafe\u0301.png\n")).read(0).max() == 40


def test_other_encodings_are_refused(listing):
    with pytest.raises(DhdError, match="Save it as UTF-8"):
        open_images(listing("a.csv", "path\n{0}\n", "utf-16"))
