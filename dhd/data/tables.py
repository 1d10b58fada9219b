"""CSV and TSV files as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dhd.data.listings import Entry
from dhd.data.predictions_csv import from_text
from dhd.errors import DhdError

TABLE_SUFFIXES = (".csv", ".tsv")

# In order of preference, without case, spaces or punctuation.
_PATH_HEADERS = (
    *("path", "filepath", "imagepath", "imgpath"),
    *("file", "filename", "imagefile", "imagename", "image", "img"),
)
_LABEL_HEADERS = ("label", "class", "classname", "labelname", "category", "target")
_SEPARATORS = ",;\t|"
_ROWS_SEARCHED = 50
_HAS_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")


class _Header(NamedTuple):
    separator: str
    position: int
    cells: list[str]
    path_column: int


def read_table(listing: Path, text: str) -> list[Entry] | None:
    """The entries under the first header that has a column of paths, or None if there is no such header."""
    try:
        headers = [header for separator in _SEPARATORS for header in islice(_headers(text, separator), 1)]
        if not headers:
            return None
        # After an unnamed column, as pandas writes its index, any separator finds a header of one cell.
        header = max(headers, key=lambda header: len(header.cells))
        rows = islice(_rows(text, header.separator), header.position + 1, None)
        return list(_entries(listing, rows, header.cells, header.path_column))
    except csv.Error as error:
        raise DhdError(f"{listing} is not a valid table: {error}.") from error


def _headers(text: str, separator: str) -> Iterator[_Header]:
    top = [cells for _, cells in islice(_rows(text, separator), _ROWS_SEARCHED)]
    for position, cells in enumerate(top):
        for column in _columns(cells, _PATH_HEADERS):
            if _holds_paths(top[position + 1 :], column):
                yield _Header(separator, position, cells, column)


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if any(cells):
            yield reader.line_num, cells


def _columns(header: list[str], wanted: tuple[str, ...]) -> Iterator[int]:
    names = [re.sub(r"[\W_]", "", cell).lower() for cell in header]
    return (names.index(name) for name in wanted if name in names)


def _cell(cells: list[str], column: int | None) -> str:
    return cells[column] if column is not None and column < len(cells) else ""


def _holds_paths(rows: list[list[str]], column: int) -> bool:
    first = next(filter(None, (_cell(cells, column) for cells in rows)), "")
    return bool(_HAS_EXTENSION.search(first))


def _entries(
    listing: Path, rows: Iterator[tuple[int, list[str]]], header: list[str], path_column: int
) -> Iterator[Entry]:
    label_column = next(_columns(header, _LABEL_HEADERS), None)
    for line, cells in rows:
        if cells == header:  # Tables that were joined end to end.
            continue
        if any(cells[len(header) :]):
            raise DhdError(f"{listing}, line {line}: more cells than the header. Quote any with a separator.")
        if any("\n" in _cell(cells, column) for column in (path_column, label_column)):
            raise DhdError(f"{listing}, line {line}: a path or label spans lines. Is a quote left open?")
        if not _cell(cells, path_column):
            raise DhdError(f"{listing}, line {line}: the column {header[path_column]} is empty.")
        yield Entry(line, from_text(cells[path_column]), from_text(_cell(cells, label_column)))
