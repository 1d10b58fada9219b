"""The history of drift: a CSV file with a row for each batch, which only ever grows. It holds nothing of any image."""

import csv
import io
import json
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

from dhd.data.sets.claims import locked
from dhd.data.tables.cells import as_text, from_text
from dhd.drift.alarm import Drift
from dhd.errors import DhdError
from dhd.files import StrPath, check_writable
from dhd.model.provenance import now
from dhd.report.words.text import readable

# Spreadsheets cut a cell at 32,767 characters.
_MOST_SHARES = 100
_PATIENCE_SECONDS = 60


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
        figures = float(cells["score"]), float(cells["threshold"]), float(cells["unfamiliar_share"])
        shares = {name: float(share) for name, share in json.loads(cells["class_shares"]).items()}
        drifted = {"true": True, "false": False}[cells["drifted"].lower()]
        return cls(time, model, data, int(cells["n"]), drifted, *figures, causes, shares)

    def cells(self) -> dict[str, str]:
        """By column. None has a line break, or is anything that a spreadsheet would run."""
        return {name: _cell(value) for name, value in vars(self).items()}


_COLUMNS = [field.name for field in fields(Batch)]


def check_history(path: StrPath) -> None:
    """Refuse a file that cannot be written, or that holds anything but a history."""
    check_writable(path)
    _columns(Path(path))


def add_batch(path: StrPath, batch: Batch) -> None:
    """Append a row, in the order of the file's own columns. Runs that share the file take turns."""
    path = Path(path)
    with locked(path, _PATIENCE_SECONDS):
        columns, cells = _columns(path), batch.cells()
        text = _line([cells.get(name, "") for name in columns]) if columns else _line(cells) + _line(cells.values())
        try:
            _append(path, text.encode())
        except OSError as error:
            raise DhdError(f"{path}: cannot be written ({error.strerror}).") from error


def read_history(path: StrPath) -> list[Batch]:
    """Every row, the oldest first. Each line is read alone, so that a damaged one costs no other."""
    columns, batches, damaged = _columns(Path(path)), [], []
    for number, line in enumerate(Path(path).read_bytes().splitlines()[1:], start=2):
        try:
            batches.append(Batch.from_cells(dict(zip(columns, _cells(line), strict=False))))
        except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
            damaged += [number] * bool(line.strip())
    if damaged:
        warnings.warn(f"{path}: the report leaves out {len(damaged)} damaged line(s), from {damaged[0]}.", stacklevel=1)
    return batches


def _columns(path: Path) -> list[str]:
    """The file's headings, among which a user may have added some. A new or empty file has none."""
    try:
        with path.open("rb") as file:
            first = file.readline(10_000).splitlines()
    except FileNotFoundError:
        return []
    except OSError as error:
        raise DhdError(f"{path}: cannot be read ({error.strerror}).") from error
    columns = _cells(first[0]) if first else []
    if first and not set(_COLUMNS) <= set(columns):
        raise DhdError(f"{path}: is not a history of drift, which has the columns {','.join(_COLUMNS)}.")
    return columns


def _append(path: Path, lines: bytes) -> None:
    with path.open("a+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - 1))
        rest = lines if file.read(1) in (b"", b"\n") else b"\n" + lines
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


def _cells(line: bytes) -> list[str]:
    return next(csv.reader([line.decode("utf-8-sig", errors="replace")]), [])


def _line(cells: Iterable[str]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue()
