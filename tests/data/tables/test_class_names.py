import pytest

from dhd.data.tables.class_names import made_unique, parse_classes
from dhd.errors import DhdError

NAMES = ["glass", "tin, or can", "paper"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("c.txt", "\ufeffglass\r\ntin, or can\r\n\r\n paper\r\n"),
        ("labels", "0 glass\n1 tin, or can\n2 paper"),
        ("c.JSON", '["glass", "tin, or can", "paper"]'),
        ("c.json", '{"paper": 2, "glass": 0, "tin, or can": 1}'),
        ("c.json", '{"model_type": "vit", "id2label": {"2": "paper", "0": "glass", "1": "tin, or can"}}'),
        ("c.json", '{"paper": "2", "glass": "0", "tin, or can": "1"}'),
        ("c.csv", 'id,name,description\n2,paper,a sheet\n0,glass,\n1,"tin, or can",\n'),
        ("c.csv", 'glass,"tin, or can",paper\n'),
        ("c.csv", 'glass\n"tin, or can"\npaper\n'),
        ("c.csv", "Our classes;\nID;Class Name\n2;paper\n;\n0;glass\n1;tin, or can\n"),
        ("c.json", '{"0": ["n00000001", "glass"], "2": ["n00000003", "paper"], "1": ["n00000002", "tin, or can"]}'),
        (
            "c.json",
            '{"categories": [{"id": 2, "name": "paper"}, {"id": 0, "name": "glass"}, '
            '{"id": 1, "name": "tin, or can"}]}',
        ),
        ("c.txt", "{0: 'glass',\n 1: 'tin, or can',\n 2: 'paper'}"),
        ("c.txt", "['glass', 'tin, or can', 'paper']"),
        ("c.txt", "n00000001 glass\nn00000002 tin, or can\nn00000003 paper"),
        ("c.txt", "2: paper\n0: glass\n1: tin, or can"),
        ("c.txt", "paper 2\nglass 0\ntin, or can 1"),
        ("c.yaml", "train: images\nnc: 3\nnames: [glass, 'tin, or can', paper]"),
        ("c.yml", "# Ours\nnames:\n  1: tin, or can\n  0: glass\n  2: paper"),
    ],
)
def test_files_as_people_save_them(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert list(parse_classes(str(tmp_path / name))) == NAMES


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("c.yaml", "names: [no, yes, 007]", ["no", "yes", "007"]),
        ("c.txt", "grade 1\ngrade 0", ["grade 1", "grade 0"]),
        ("c.txt", "10 cent\n1 euro", ["10 cent", "1 euro"]),
        ("c.txt", "Grade 1: mild\nsize [mm]", ["Grade 1: mild", "size [mm]"]),
        ("c.json", '{"0": ["n00000001", "crane"], "1": ["n00000002", "crane"]}', ["crane (0)", "crane (1)"]),
    ],
)
def test_a_name_is_kept_as_it_is_written(name, text, names, tmp_path):
    (tmp_path / name).write_text(text)
    assert list(parse_classes(tmp_path / name)) == names


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("c.txt", "train: images\nnc: 2\nnames: [a, b]", "looks like code"),
        ("c.txt", "- a\n- b", "looks like code"),
        ("c.py", "CLASSES = (\n'a',\n'b')", "looks like code"),
        ("c.pbtxt", "item {\n id: 1\n}", "looks like code"),
        ("c.txt", "{0: 'a',\n 1: b}", "cannot be read"),
        ("c.txt", "1 cat\n2 dog", "from 0 to 1"),
        ("c.yaml", "train: images\nnc: 2", "entries such as 'train'"),
        ("c.json", '[["a", "b"], ["c", "d"]]', "is not the name of one class"),
    ],
)
def test_syntax_never_becomes_a_name(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(DhdError, match=f"{name}: .*{message}"):
        parse_classes(tmp_path / name)


def test_only_a_model_of_text_reads_descriptions(tmp_path):
    assert parse_classes("a: an apple,b", described=True) == {"a": "an apple", "b": ""}
    assert list(parse_classes("16:9,4:3")) == ["16:9", "4:3"]
    (tmp_path / "c.tsv").write_text("name\tdescription\na\tan apple, red\nb\n")
    assert parse_classes(tmp_path / "c.tsv", described=True) == {"a": "an apple, red", "b": ""}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a,b,a", "'a' is there twice"),
        ("['a', 'b']", "looks like code"),
        ("a,,b", "a name is empty"),
        ("classes.txt", "neither a file"),
        ({"a": 1, "b": 2}, "from 0 to 1"),
        ({"a", "b"}, "a set has none"),
    ],
)
def test_what_is_unclear_is_refused(given, message):
    with pytest.raises(DhdError, match=message):
        parse_classes(given)


def test_a_checkpoints_repeated_names_are_told_apart():
    assert made_unique(["crane", "owl", "crane"]) == ["crane (0)", "owl", "crane (2)"]
