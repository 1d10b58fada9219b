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
    ],
)
def test_files_as_people_save_them(name, text, tmp_path):
    (tmp_path / name).write_text(text, encoding="utf-8")
    assert list(parse_classes(str(tmp_path / name))) == NAMES


def test_only_a_model_of_text_reads_descriptions(tmp_path):
    assert parse_classes("a: an apple,b", described=True) == {"a": "an apple", "b": ""}
    assert list(parse_classes("16:9,4:3")) == ["16:9", "4:3"]
    (tmp_path / "c.tsv").write_text("name\tdescription\na\tan apple, red\nb\n")
    assert parse_classes(tmp_path / "c.tsv", described=True) == {"a": "an apple, red", "b": ""}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("a,b,a", "'a' is there twice"),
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
