import csv
import io
import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dhd.data import write_predictions
from dhd.data.tables.columns import Columns
from dhd.data.tables.listing_files import read_listing


def written(*arguments):
    stream = io.StringIO(newline="")
    write_predictions(stream, *arguments)
    return stream.getvalue()


def test_columns():
    row = (["a, b.png"], ["-1"], np.float32([0.9]), np.float32([0.25]))
    assert written(*row) == 'image,label,confidence,drift\r\n"a, b.png",-1,0.9,0.25\r\n'
    assert written(*row, np.float32([[0.1, 0.9]]), ["cat", "-1"]) == (
        'image,label,confidence,drift,p_cat,p_-1\r\n"a, b.png",-1,0.9,0.25,0.1,0.9\r\n'
    )


@pytest.mark.parametrize("text", ["=1+1.png", "+a.png", "-1+1", "@a.png", " =1", "\t1"])
def test_formulas_stay_text(text):
    assert written([text], [text], [1], [0]).endswith(f"\n'{text},'{text},1,0\r\n")


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(alphabet='a=,;" \r\n\t照', min_size=1))
@example("a\r=1")
def test_any_name_stays_in_its_cell(name):
    _, row = csv.reader(io.StringIO(written([name], ["cat"], [1], [0]), newline=""))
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
    shares = [[float(label == name) for name in labels] for label in labels] if with_probabilities else None
    path = tmp_path_factory.getbasetemp() / "predictions.csv"
    path.write_bytes(written(names, labels, [1] * len(rows), [0] * len(rows), shares, labels).encode("utf-8"))
    listing = read_listing(path, Columns())
    with warnings.catch_warnings(action="ignore"):
        assert ([entry.path for entry in listing.entries], listing.labels()) == (names, labels)
