import csv
import io
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from dhd.data.images.boxes import Box
from dhd.data.tables.columns import Columns
from dhd.data.tables.listing_files import read_listing
from dhd.errors import DhdError
from dhd.model import prediction_rows
from dhd.model.prediction_rows import csv_rows, joined, records, write_file
from dhd.model.predictions import Predictions


def written(names, labels, with_probabilities=False):
    classes = sorted(set(labels))
    shares = np.float32([[label == name for name in classes] for label in labels])
    made = Predictions(names, classes, shares, np.zeros(len(names)))
    return csv_rows(made, header=True, probabilities=with_probabilities).decode()


def test_columns():
    made = Predictions(["a, b.png"], ["cat", "-1"], np.float32([[0.1, 0.9]]), np.float32([0.25]))
    assert csv_rows(made, header=True) == b'image,label,confidence,drift\r\n"a, b.png",-1,0.9,0.25\r\n'
    assert csv_rows(made, header=True, probabilities=True) == (
        b'image,label,confidence,drift,p_cat,p_-1\r\n"a, b.png",-1,0.9,0.25,0.1,0.9\r\n'
    )


def test_a_crop_has_its_box_in_whole_numbers(tmp_path):
    made = Predictions(["a", "b"], ["cat"], np.ones((2, 1)), np.zeros(2), boxes=[Box(1, 2, 30, 40), None])
    lines = b"image,label,confidence,drift,xmin,ymin,xmax,ymax", b"a,cat,1,0,1,2,30,40", b"b,cat,1,0,,,,"
    assert csv_rows(made, header=True).split() == [*lines]
    write_file(tmp_path / "p.parquet", [made])
    assert parquet.read_table(tmp_path / "p.parquet").to_pylist() == records(made, False)
    assert [repr(row["xmax"]) for row in records(joined([made, made]), False)] == ["30", "None"] * 2


def test_parquet_has_types_and_nulls_in_every_row_group(tmp_path, monkeypatch):
    monkeypatch.setattr(prediction_rows, "_ROW_GROUP_BYTES", 1)
    nan, classes = np.float32([[np.nan, np.nan]]), ["=a", "1"]
    broken = Predictions(["caf\udce9.png"], classes, nan, nan[:, 0], np.array([True]), ["is empty."])
    good = Predictions(["=b.png"], classes, np.float32([[0.25, 0.75]]), np.float32([0.5]), np.array([False]), [""])
    assert write_file(tmp_path / "p.Parquet", [broken, good], probabilities=True) == 2
    assert parquet.read_table(tmp_path / "p.Parquet").to_pydict() == {
        **{"image": ["caf\\udce9.png", "=b.png"], "label": [None, "1"], "confidence": [None, 0.75]},
        **{"drift": [None, 0.5], "review": [True, False], "error": ["is empty.", None]},
        **{"p_=a": [None, 0.25], "p_1": [None, 0.75]},
    }


@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_a_pass_that_fails_leaves_the_old_file(tmp_path, name, monkeypatch):
    def batches():
        yield Predictions(["a.png"], ["cat"], np.float32([[1]]), np.float32([0]))
        raise DhdError("b.png is broken.")

    monkeypatch.setattr(prediction_rows, "_ROW_GROUP_BYTES", 1)
    (tmp_path / name).write_text("old")
    with pytest.raises(DhdError, match="is broken"):
        write_file(tmp_path / name, batches())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


@pytest.mark.parametrize("text", ["=1+1.png", "+a.png", "-1+1", "@a.png", " =1", "\t1"])
def test_formulas_stay_text(text):
    assert written([text], [text]).endswith(f"\n'{text},'{text},1,0\r\n")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(alphabet='a=,;" \r\n\t照', min_size=1))
@example("a\r=1")
def test_any_name_stays_in_its_cell(name):
    _, row = csv.reader(io.StringIO(written([name], ["cat"]), newline=""))
    assert row[1:] == ["cat", "1", "0"]
    assert row[0].removeprefix("'") == name


_AWKWARD = [*"ab '=+-@,;|\"\t\r\n\\.01é猫\u00a0\udce9", "\\udce9", "\\u005c", "1E+00", "1.0", "-1", "label"]
_TEXTS = st.lists(st.sampled_from(_AWKWARD), min_size=1, max_size=4).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(_TEXTS.map("{}.png".format), _TEXTS), min_size=1, max_size=3), st.booleans())
@example([(" a.png", "1E+00"), ("'=a.png", "2.0")], False)
@example([("caf\udce9.png", "a\nb"), ("'caf\\udce9.png", "cat ")], True)
@example([("a.png", "0"), ("b.png", "1")], True)
def test_whatever_is_written_reads_back_the_same(tmp_path_factory, rows, with_probabilities):
    names, labels = map(list, zip(*rows, strict=True))
    path = tmp_path_factory.getbasetemp() / "predictions.csv"
    path.write_bytes(written(names, labels, with_probabilities).encode("utf-8"))
    listing = read_listing(path, Columns())
    with warnings.catch_warnings(action="ignore"):
        assert ([entry.path for entry in listing.entries], listing.labels()) == (names, labels)
