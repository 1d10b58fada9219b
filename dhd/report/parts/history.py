"""The history of drift: a CSV file with a row for each batch, which only ever grows. It holds nothing of any image."""

import codecs
import csv
import io
import json
import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import product
from pathlib import Path
from typing import NamedTuple, Self

from dhd.data.sets.claims import locked
from dhd.data.tables.cells import as_number, as_text, from_text
from dhd.data.tables.csv_files import SEPARATORS
from dhd.data.tables.names import words
from dhd.drift.alarm import Drift
from dhd.errors import DhdError
from dhd.files import StrPath
from dhd.model.provenance import now
from dhd.report.words.text import readable

# Spreadsheets cut a cell at 32,767 characters.
_MOST_SHARES = 100
_PATIENCE_SECONDS = 60
# Spreadsheets write them in their user's language.
_TRUTHS = dict.fromkeys(["true", "1", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], True)
_TRUTHS |= dict.fromkeys(["false", "0", "no", "falsch", "faux", "falso", "onwaar"], False)


@dataclass(frozen=True)
class Batch:
    """One row. The attributes are the columns, and from `n` on they are those of `Drift`."""

    time: str
    model: str
    data: str
    n: int
    drifted: bool
    score: float
    threshold: float
    unfamiliar_share: float
    causes: str
    class_shares: dict[str, float]

    @classmethod
    def of(cls, drift: Drift, model: str, data: str) -> Self:
        """What is kept of a verdict that has just been reached. Of very many classes, that is the commonest."""
        commonest = sorted(drift.class_shares.items(), key=lambda one: -one[1])[:_MOST_SHARES]
        shares = {readable(name): round(share, 4) for name, share in commonest if share}
        time, figures = f"{now():%Y-%m-%dT%H:%M:%SZ}", (drift.score, drift.threshold, drift.unfamiliar_share)
        return cls(time, model, data, drift.n, drift.drifted, *figures, "; ".join(drift.causes), shares)

    @classmethod
    def from_cells(cls, cells: dict[str, str]) -> Self:
        """Raises ValueError, KeyError, TypeError or AttributeError if they are damaged."""
        time, model, data, causes = (from_text(cells[name]) for name in ("time", "model", "data", "causes"))
        figures = as_number(cells["score"]), as_number(cells["threshold"]), as_number(cells["unfamiliar_share"])
        shares: dict[str, float] = {}
        for name, share in json.loads(cells["class_shares"]).items():
            # macOS and Linux spell an accent with different code points, and one history may have rows from both.
            composed = unicodedata.normalize("NFC", name)
            shares[composed] = shares.get(composed, 0) + float(share)
        # A spreadsheet may show a count with a mark between its thousands, or with decimals.
        n = int(re.sub(r"[.,]0{1,2}\Z|[.,'\s]", "", cells["n"].strip()))
        return cls(time, model, data, n, _TRUTHS[cells["drifted"].strip().lower()], *figures, causes, shares)

    def cells(self) -> dict[str, str]:
        """By column. None has a line break, or is anything that a spreadsheet would run."""
        return {name: _cell(value) for name, value in vars(self).items()}


_COLUMNS = [field.name for field in fields(Batch)]


class _Form(NamedTuple):
    """How a history is written, which a spreadsheet may have changed. A user may have added `columns`."""

    encoding: str = "utf-8"
    separator: str = ","
    columns: Sequence[str] = ()
    header_line: int = 0

    def lines(self, content: bytes) -> list[str]:
        return re.split(r"\r\n?|\n", content.decode(self.encoding, errors="replace").removeprefix("\ufeff"))

    def cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])


def check_history(path: StrPath) -> None:
    """Refuse a file that holds anything but a history."""
    _form(Path(path))


def add_batch(path: StrPath, batch: Batch) -> None:
    """Append a row, in the file's own form. Runs that share the file take turns."""
    path = Path(path)
    with locked(path, _PATIENCE_SECONDS):
        form, cells, text = _form(path), batch.cells(), io.StringIO()
        rows = [[cells.get(name, "") for name in form.columns]] if form.columns else [[*cells], [*cells.values()]]
        csv.writer(text, delimiter=form.separator, lineterminator="\n").writerows(rows)
        try:
            _append(path, text.getvalue().encode(form.encoding), "\n".encode(form.encoding))
        except OSError as error:
            raise DhdError(f"{path}: cannot be written ({error.strerror}).") from error


def read_history(path: StrPath) -> list[Batch]:
    """Every row, the oldest first. Each line is read alone, so that a damaged one costs no other."""
    form, batches, damaged = _form(Path(path)), [], []
    for number, line in [*enumerate(form.lines(Path(path).read_bytes()), start=1)][form.header_line :]:
        try:
            batches.append(Batch.from_cells(dict(zip(form.columns, form.cells(line), strict=False))))
        except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
            damaged += [number] * bool(line.strip(f' "{SEPARATORS}'))
    if damaged:
        warnings.warn(f"{path}: the report leaves out {len(damaged)} damaged line(s), from {damaged[0]}.", stacklevel=1)
    return batches


def _form(path: Path) -> _Form:
    """A new or empty file has no columns."""
    try:
        with path.open("rb") as file:
            start = file.read(10_000)
    except FileNotFoundError:
        start = b""
    except OSError as error:
        raise DhdError(f"{path}: cannot be read ({error.strerror}).") from error
    encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(start[:2], "utf-8")
    for (number, line), separator in product(enumerate(_Form(encoding).lines(start), start=1), SEPARATORS):
        columns = ["_".join(words(cell)) for cell in _Form(encoding, separator).cells(line)]
        if set(_COLUMNS) <= set(columns):
            return _Form(encoding, separator, columns, number)
    if start:
        raise DhdError(f"{path}: is not a history of drift, which has the columns {','.join(_COLUMNS)}.")
    return _Form()


def _append(path: Path, lines: bytes, line_end: bytes) -> None:
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - len(line_end)))
        rest = lines if file.read() in (b"", line_end) else line_end + lines
        try:
            while rest:
                rest = rest[file.write(rest) :]
            os.fsync(file.fileno())
        except OSError:  # A full disk leaves no half of a row.
            file.truncate(size)
            raise


def _cell(value: object) -> str:
    if isinstance(value, str):
        return as_text(readable(value))
    return f"{value:.4f}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)
