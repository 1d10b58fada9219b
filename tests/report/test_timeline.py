"""What a page says of a history of drift."""

import re
from dataclasses import replace
from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.report.parts import plots
from dhd.report.parts.history import Batch, add_batch, read_history
from dhd.report.parts.timeline import Timeline

QUIET = Batch("", "model.onnx", "today", 100, False, 0.5, 0.625, 0.05, "", {"a": 1.0})
KINDS = {".": QUIET, "X": replace(QUIET, drifted=True, score=0.9, causes="darker"), "?": replace(QUIET, threshold=1.0)}


def daily(kinds):
    days = (date(2030, 1, 1) + timedelta(day) for day in range(len(kinds)))
    return [replace(KINDS[kind], time=f"{day}T08:00:00Z") for kind, day in zip(kinds, days, strict=True)]


@pytest.mark.parametrize(
    ("kinds", "said"),
    [
        ("....", ""),
        ("...X", "The drift began on 2030-01-04."),
        ("X..." + "X" * 20, "The drift began on 2030-01-05, and 20 of the 20 batches since raised the alarm."),
        ("..X..X????X", "The drift began on 2030-01-03, and 3 of the 9 batches since raised the alarm."),
        ("X", "The drift was there when the history began, on 2030-01-01."),
        (".XX....", "The last drift was from 2030-01-02 to 2030-01-03."),
    ],
)
def test_it_says_when_the_drift_began(kinds, said):
    assert Timeline(daily(kinds)).beginning() == said


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.text(".X?", min_size=1, max_size=30), st.randoms())
def test_the_spells_are_those_of_a_pattern_however_the_rows_are_sorted(kinds, random):
    *earlier, last = daily(kinds)
    random.shuffle(earlier)
    spells = [range(*found.span()) for found in re.finditer(r"X(\?*(\.\?*){0,2}X)*", kinds)]
    assert Timeline([*earlier, last]).spells == spells


def test_the_plots_have_every_batch_over_dates():
    curves = Timeline(daily("." * 1200 + "X" * 261)).curves()
    assert len(curves.charts[0].lines["unfamiliar"]) == 1461
    assert curves.marked == curves.charts[0].alarms[0][0]
    with plots.plot_style():
        plot = plots.curves(curves.charts[0], curves).decode()
    assert re.findall(r">(\d{4}-\d\d-\d\d)<", plot) == ["2030-01-01", "2032-01-01", "2033-12-31"]


def test_a_time_that_a_spreadsheet_has_rewritten_is_quoted_and_not_guessed():
    quiet, first, last = daily(".XX")
    timeline = Timeline([quiet, replace(first, time="02/01/2030 08:00"), last])
    assert "began on 02/01/2030 08:00," in timeline.beginning()
    assert [x for x, _ in timeline.curves().charts[0].lines["unfamiliar"]] == [1, 2, 3]


def test_a_name_has_one_line_however_its_accents_are_spelt(tmp_path):
    for batch, name in zip(daily(".."), ["caf\u00e9", "cafe\u0301"], strict=True):
        add_batch(tmp_path / "h.csv", replace(batch, class_shares={name: 1.0}))
    lines = Timeline(read_history(tmp_path / "h.csv")).curves().charts[2].lines
    assert {name: [share for _, share in line] for name, line in lines.items()} == {"caf\u00e9": [1, 1]}
