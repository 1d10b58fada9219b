import csv
import io

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dhd.data import write_predictions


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
