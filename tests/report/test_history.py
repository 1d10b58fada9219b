"""The table behind `drift --history`."""

import csv
import json
import os
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import dhd
from dhd.cli import app
from dhd.report.parts.history import Batch, add_batch, read_history
from dhd.report.words.text import readable

BATCH = Batch("2030-01-31T08:00:00Z", "model.onnx", "today", 100, True, 0.75, 0.625, 0.25, "darker", {"a": 1.0})


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.csv"


@settings(max_examples=25, derandomize=True, deadline=None, database=None)
@given(st.text(st.characters(exclude_categories=())))
@example('=HYPERLINK("x")')
@example('@a,"b\r\nc\udcff')
def test_any_name_stays_text_on_one_line(tmp_path_factory, name):
    path = tmp_path_factory.mktemp("history") / "new" / "h.csv"
    result = dhd.Drift(True, 0.75, 0.625, 100, {"secret.png": 1.0}, 0.25, [name], {name: 1.0})
    add_batch(path, Batch.of(result, name, name))
    (row,), (batch,) = rows(path), read_history(path)
    assert not any(cell.startswith(("=", "+", "@", "\t")) for cell in row.values())
    assert [batch.model, batch.data, batch.causes] == [readable(name)] * 3
    assert [*batch.class_shares] == [unicodedata.normalize("NFC", readable(name))]
    assert len(path.read_bytes().splitlines()) == 2
    assert b"secret" not in path.read_bytes()


def test_runs_at_once_each_add_their_row(path):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: add_batch(path, replace(BATCH, n=n)), range(12)))
    assert sorted(int(row["n"]) for row in rows(path)) == list(range(12))
    assert list(path.parent.iterdir()) == [path]


def test_a_file_that_a_spreadsheet_saved_keeps_its_columns(path):
    edited = {"notes": "new lens", **dict(reversed(BATCH.cells().items())), "drifted": "TRUE"}
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([edited, edited.values()])
    earlier = path.read_bytes()
    add_batch(path, BATCH)
    assert path.read_bytes().startswith(earlier)
    assert [row["notes"] for row in rows(path)] == ["new lens", ""]
    assert read_history(path) == [BATCH, BATCH]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("separator", "encoding"), [(";", "cp1252"), ("\t", "utf-16"), (",", "utf-8-sig")])
def test_a_file_from_a_spreadsheet_of_any_country_grows_in_its_own_form(path, separator, encoding):
    cells = BATCH.cells() | {"n": "1.200", "drifted": "WAHR", "score": "0,75", "unfamiliar_share": "25%"}
    with path.open("w", encoding=encoding, newline="") as file:
        header = [name.replace("_", " ").title() for name in cells]
        csv.writer(file, delimiter=separator).writerows([["Line 3"], header, cells.values(), [""] * len(cells)])
    add_batch(path, BATCH)
    assert read_history(path) == [replace(BATCH, n=1200), BATCH]
    with path.open(encoding=encoding, newline="") as file:
        assert [*csv.reader(file, delimiter=separator)][-1] == [*BATCH.cells().values()]


def test_a_torn_row_costs_no_other(path):
    for _ in range(2):
        add_batch(path, BATCH)
    path.write_bytes(path.read_bytes()[:-6])
    add_batch(path, BATCH)
    with pytest.warns(UserWarning, match="1 damaged line"):
        assert read_history(path) == [BATCH, BATCH]


def test_a_full_disk_leaves_the_file_as_it_was(path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    add_batch(path, BATCH)
    earlier = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(dhd.DhdError, match="No space left"):
        add_batch(path, BATCH)
    assert path.read_bytes() == earlier


@pytest.mark.parametrize("content", [b"image,label\na.png,cat\n", b"\x00\xff" * 9000, b"\n"], ids=len)
def test_another_kind_of_file_is_refused_before_the_work(path, content):
    path.write_bytes(content)
    with pytest.raises(dhd.DhdError, match="is not a history"):
        dhd.drift("missing.onnx", "missing", history=path)
    assert path.read_bytes() == content


def test_no_other_output_takes_its_place(path):
    with pytest.raises(dhd.DhdError, match="two outputs"):
        dhd.drift("missing.onnx", "missing", history=path, report=path.parent / "." / path.name)
    with pytest.raises(dhd.DhdError, match="two outputs"):
        CliRunner().invoke(app, f"drift m.dhd data --history {path} --accept {path}", catch_exceptions=False)


def test_a_row_is_the_verdict_with_its_time(model, handwritten, path, monkeypatch):
    monkeypatch.setenv("SOURCE_DATE_EPOCH", "1000000000")
    results = [dhd.drift(model, handwritten[0][:n], history=path, device="cpu") for n in (3, 60)]
    assert results[1] == model.drift(handwritten[0][:60], device="cpu")
    for row, result in zip(rows(path), results, strict=True):
        assert (row["time"], int(row["n"])) == ("2001-09-09T01:46:40Z", result.n)
        assert json.loads(row["drifted"]) == result.drifted
        assert float(row["score"]) == pytest.approx(result.score, abs=1e-4)
        assert model.id in row["model"]
    assert json.loads(row["class_shares"]) == pytest.approx(
        {c: s for c, s in result.class_shares.items() if s}, abs=1e-4
    )
