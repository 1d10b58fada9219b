from itertools import permutations

import pytest
from PIL import Image

from dhd.data import Files, open_images, open_labelled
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
        ("a.txt", "{0} 1\r./set/.DS_Store\r{1} 1\rset/cat/._b.png 1\r__MACOSX/b.png 4\r#was a.dng\r{2} 0"),
        ("a.txt", "Name\tPath\tLabel\nx\t{0}\tcat\nx\t{1}\tcat\nx\t{2}\thot dog\n"),
        ("a.csv", "path,label\n{0},cat\n{1},cat\n{2},hot dog\n"),
        ("a.csv", "sep=|\npath|file|label\nC:|{0}|cat\nC:|{1}|cat\nC:|Thumbs.db|\nC:|{2}|hot dog\n"),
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


@pytest.mark.parametrize(
    ("numbers", "conflict"),
    [
        (["1", "0", "2"], "1 and line 2 give one folder two labels"),
        (["4", "4", "4"], "1 and line 3 give two folders one label"),
    ],
)
def test_integers_that_disagree_with_the_folders_are_their_own_names(listing, numbers, conflict):
    template = "".join(f"{{{index}}} {number}\n" for index, number in enumerate(numbers))
    with pytest.warns(UserWarning, match=f"named by their integers, since line {conflict}"):
        assert open_labelled(listing("a.txt", template)).labels == numbers


@pytest.mark.filterwarnings("error")
def test_integers_name_the_classes_of_a_single_folder(listing):
    assert open_labelled(listing("a.txt", "{0} 1\n{1} 0\n")).labels == ["1", "0"]


@pytest.mark.parametrize(
    ("name", "template", "message"),
    [
        ("a.txt", "{0}\n{1}\n", "has no labels"),
        ("a.txt", "{0} 1\n\n{1}\n", "line 3: set/cat/b.png has no label"),
        ("a.txt", "{0} 1 0\n{1} 0 1\n", "line 1: '1 0' is several labels"),
        ("a.txt", "{0}\tcat\tblurred\n{1}\tcat\n", "line 1: .* is several labels"),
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
        ("a.txt", "{0} 1\nset/lost.png 1\n", r"line 2: .*lost\.png cannot be read.* 1 of the 2 .*--skip-bad"),
        ("a.txt", "/there/a.png 1\n", "line 1: /there/a.png cannot be read.*--root DIR"),
        ("a.txt", "{0} 1\nhello\n", "line 2: 'hello' is not an image's path"),
        ("a.csv", "{0},cat\n", "which column holds the images. Its columns are 'set/cat/a 1.png', 'cat'"),
        ("a.csv", "path,label\n{0},cat, black\n", "line 2: more cells"),
        ("a.csv", 'path,label\n{0},"cat\n{1},cat\n', "quote left open"),
        ("a.csv", "path,label\n{0},cat\n,cat\n", "line 3: the column path is empty"),
    ],
)
def test_mistakes_are_named(listing, name, template, message):
    with pytest.raises(DhdError, match=f"{name}.*{message}"):
        open_images(listing(name, template))


@pytest.mark.parametrize(
    ("stored", "listed"), list(permutations(["\u00e9/\u00e9", "e\u0301/e\u0301", "\u00e9/e\u0301"], 2))
)
def test_accents_as_another_system_spells_them(listing, tmp_path, stored, listed):
    (tmp_path / stored).parent.mkdir()
    Image.new("L", (2, 2), 40).save(tmp_path / f"{stored}.png")
    assert open_images(listing("a.txt", f"{listed}.png")).read(0).max() == 40


@pytest.mark.parametrize(
    ("prefix", "root"),
    [
        ("", "."),
        ("/home/other person/data/", "."),
        ("/home/other person/data/", "set"),
        ("../data/", "set"),
        ("D:\\data\\", "."),
        ("\\\\server\\share\\", "set"),
    ],
)
@pytest.mark.parametrize(
    ("name", "template"),
    [("a.txt", "@{0} 1\n@{1} 1\n@{2} 0"), ("a.csv", "file,class\n@{0},cat\n@{1},cat\n@{2},hot dog")],
)
def test_a_root_stands_in_for_another_machines_folders(listing, tmp_path, name, template, prefix, root):
    (tmp_path / "lists").mkdir()
    data = open_labelled(Files(listing(f"lists/{name}", template.replace("@", prefix)), tmp_path / root))
    assert data.labels == ["cat", "cat", "hot dog"]
    assert [data.images.read(index).max() for index in range(3)] == [10, 20, 30]
    assert data.images.name(1) == f"{prefix}set/cat/b.png"


def test_a_root_without_the_files_leaves_a_list_as_it_is_written(listing, tmp_path):
    path, root = listing("a.txt", "{root}/{0}\n{root}/{1}\n"), tmp_path / "copy"
    root.mkdir()
    Image.new("L", (2, 2), 99).save(root / "b.png")
    assert open_images(Files(path, root)).read(1).max() == 20
    assert len(open_images(Files(tmp_path / "set", root))) == 3


def test_a_missing_file_is_not_taken_for_another_of_its_name(listing, tmp_path):
    Image.new("L", (2, 2)).save(tmp_path / "set/b.png")
    path = listing("a.txt", "/there/{1}\n/there/set/hot dog/b.png\n")
    with pytest.raises(DhdError, match=r"line 2: .*set/hot dog/b\.png cannot be read"):
        open_images(Files(path, tmp_path / "set"))


@pytest.mark.parametrize(("root", "message"), [("set/cat", "Nothing under .* matches"), ("typo", "not a folder")])
def test_a_wrong_root_is_named(listing, tmp_path, root, message):
    with pytest.raises(DhdError, match=message):
        open_images(Files(listing("a.txt", "/there/{0}\n/there/{2}\n"), tmp_path / root))


@pytest.mark.parametrize("name", ["set", "a.txt"])
def test_skipping_names_bad_images_and_keeps_the_others_labels(listing, tmp_path, name):
    listing("a.txt", "{0} 1\n{1} 1\nset/cat/gone.png 1\n{2} 0\n")
    (tmp_path / "set/cat/a 1.png").write_text("<html>")
    with pytest.warns(UserWarning, match="[Ss]kipped") as caught:
        data = open_labelled(Files(tmp_path / name, skip_bad=True))
    assert (data.labels, [data.images.read(index).max() for index in range(2)]) == (["cat", "hot dog"], [20, 30])
    said = " ".join(str(warning.message) for warning in caught)
    assert "a 1.png is damaged" in said
    assert ("gone.png" in said) == (name == "a.txt")
    with pytest.raises(DhdError, match=r"no image that can be read.*a 1\.png"):
        open_images(Files(tmp_path / "set/cat/a 1.png", skip_bad=True))


def test_a_column_of_whole_numbers_with_points_holds_integers(listing):
    assert open_labelled(listing("a.csv", "path;label\n{0};10,0\n{1};2.00\n")).labels == ["10", "2"]
    assert open_labelled(listing("a.csv", "path,label\n{0},1.0\n{1},1.5\n")).labels == ["1.0", "1.5"]


@pytest.mark.parametrize("labels", [["cat", "Cat"], ["cat", "cat."], ["hot dog", "hot_dog"], ["1", "1.0"]])
def test_labels_that_look_alike_are_warned_about(listing, labels):
    with pytest.warns(UserWarning, match="look alike, but are two classes"):
        assert open_labelled(listing("a.csv", f"path,label\n{{0}},{labels[0]}\n{{1}},{labels[1]}")).labels == labels


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("header", ["", "Site B\t\r\nFile\tClass\r\n"])
def test_excels_unicode_text(listing, encoding, header):
    data = open_labelled(listing("a.txt", f'\ufeff{header}{{0}}\t猫\r\n{{2}}\t"dog, hot"\r\n', encoding))
    assert (data.labels, data.images.read(1).max()) == (["猫", "dog, hot"], 30)


def test_a_windows_code_page_is_read_with_a_line_to_check(listing):
    with pytest.warns(UserWarning, match=r"Windows-1252.*b\.png;cœur"):
        assert open_labelled(listing("a.csv", "path;label\n{0};x\n{1};cœur\n", "cp1252")).labels == ["x", "cœur"]


@pytest.mark.parametrize(
    ("template", "encoding"),
    [("path\n{0}", "utf-16-le"), ("path\n{0}", "utf-32"), ("path\n、{0}", "shift-jis"), ("ï»¿path\né{0}", "cp1252")],
)
def test_other_encodings_are_refused(listing, template, encoding):
    with pytest.raises(DhdError, match="Save it as UTF-8"):
        open_images(listing("a.csv", template, encoding))


def test_a_listed_file_in_another_format_is_named_or_skipped(listing, tmp_path):
    (tmp_path / "d.dng").write_text("raw")
    path = listing("a.txt", "{0} cat\nd.dng cat\n")
    with pytest.raises(DhdError, match=r"d\.dng .* not a JPEG.*--skip-bad"):
        open_images(path).read(1)
    with pytest.warns(UserWarning, match=r"Skipped: .*d\.dng"):
        assert open_labelled(Files(path, skip_bad=True)).labels == ["cat"]


@pytest.mark.parametrize("separator", ",;\t|")
def test_a_table_with_an_unnamed_index_and_no_labels(separator, listing):
    table = listing("t.csv", "_Image name\n0_{0}\n1_{1}\n2_{2}\n".replace("_", separator))
    images = open_images(table)
    assert [images.name(index) for index in range(len(images))] == list(SHADES)
