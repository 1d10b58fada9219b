"""Predictions that come a batch at a time, as CSV, Parquet or JSON. Imports no torch."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dhd.data.images.boxes import Box
from dhd.data.tables.cells import as_text
from dhd.errors import DhdError
from dhd.files import StrPath, replacing

if TYPE_CHECKING:
    from dhd.model.predictions import Predictions

_ROW_GROUP_BYTES = 4 * 2**20


def columns(made: "Predictions", probabilities: bool = False) -> dict[str, Any]:
    """The table: a list for each column of text, and an array for any other. "", NaN and None are empty cells."""
    table = {"image": made.images, "label": made.labels, "confidence": made.confidence, "drift": made.drift}
    table |= {"review": made.review, "error": made.errors}
    if made.boxes is not None:
        edges = np.array([box or [None] * len(Box._fields) for box in made.boxes], object)
        table |= dict(zip(Box._fields, edges.T, strict=True))
    if probabilities:
        table |= {f"p_{name}": column for name, column in zip(made.classes, made.probabilities.T, strict=True)}
    return {name: column for name, column in table.items() if column is not None}


def csv_rows(made: "Predictions", *, header: bool, probabilities: bool = False) -> bytes:
    """Rows that are safe to open in a spreadsheet."""
    text, table = io.StringIO(newline=""), columns(made, probabilities)
    rows = zip(*map(_cells, table.values()), strict=True)
    csv.writer(text).writerows(chain([map(as_text, table)] * header, rows))
    return text.getvalue().encode(errors="surrogateescape")


def records(made: "Predictions", probabilities: bool) -> list[dict[str, Any]]:
    """The rows as JSON values, with any `probabilities` by class."""
    table = {name: one if isinstance(one, list) else one.tolist() for name, one in columns(made).items()}
    if probabilities:
        table["probabilities"] = [dict(zip(made.classes, row, strict=True)) for row in made.probabilities.tolist()]
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def joined(batches: Sequence["Predictions"]) -> "Predictions":
    """One model's batches, one after another."""
    first, whole = batches[0], dict[str, Any]()
    for name in (field.name for field in fields(first) if field.name != "classes"):
        parts = [getattr(batch, name) for batch in batches]
        if parts[0] is not None:
            whole[name] = np.concatenate(parts) if isinstance(parts[0], np.ndarray) else [*chain(*parts)]
    return replace(first, **whole)


def write_file(path: StrPath, batches: Iterable["Predictions"], probabilities: bool = False) -> int:
    """Write Parquet if the name says so and else CSV, as the batches come. Returns the number of rows."""
    return (write_parquet if Path(path).suffix.lower() == ".parquet" else write_csv)(path, batches, probabilities)


def write_csv(path: StrPath, batches: Iterable["Predictions"], probabilities: bool) -> int:
    """The same for CSV."""
    rows = 0
    with replacing(path) as draft, draft.open("wb") as file:
        for batch in batches:
            file.write(csv_rows(batch, header=not file.tell(), probabilities=probabilities))
            rows += len(batch)
    return rows


def write_parquet(path: StrPath, batches: Iterable["Predictions"], probabilities: bool) -> int:
    """The same for Parquet, where an empty cell is null."""
    try:
        from pyarrow.parquet import ParquetWriter
    except ImportError:
        raise DhdError(f"{path}: writing Parquet needs pyarrow. Install the extra `parquet`.") from None
    groups, rows = _row_groups(columns(batch, probabilities) for batch in batches), 0
    first = next(groups)
    with replacing(path) as draft, draft.open("wb") as file, ParquetWriter(file, first.schema) as writer:
        for group in chain([first], groups):
            writer.write_table(group)
            rows += len(group)
    return rows


def _row_groups(tables: Iterable[dict[str, Any]]) -> Iterator[Any]:
    import pyarrow as pa

    def array(column: list[str] | np.ndarray) -> Any:
        if isinstance(column, np.ndarray):
            return pa.array(column, pa.int32() if column.dtype == object else None, from_pandas=True)
        # A file's name need not be UTF-8, and Parquet's text has to be.
        return pa.array([text.encode(errors="backslashreplace") or None for text in column], pa.string())

    group, size = [], 0
    for table in tables:
        group.append(pa.record_batch({name: array(column) for name, column in table.items()}))
        if (size := size + group[-1].nbytes) >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _cells(column: list[str] | np.ndarray) -> Iterable[str]:
    if isinstance(column, list):
        return map(as_text, column)
    if column.dtype == bool:
        return ("true" if flag else "false" for flag in column)
    if column.dtype == object:
        return ("" if number is None else str(number) for number in column)
    return ("" if math.isnan(value) else f"{value:.6g}" for value in column.tolist())
