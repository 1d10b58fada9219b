"""Any file that lists images, as a `Listing`."""

import warnings
from dataclasses import replace

from dhd.data.images.junk import is_left_behind
from dhd.data.images.parts import parts_of
from dhd.data.images.places import Place
from dhd.data.tables.box_columns import box_columns
from dhd.data.tables.columns import Columns, Table
from dhd.data.tables.csv_files import TABLE_SUFFIXES, read_table
from dhd.data.tables.json_tables import JSON_SUFFIXES, read_json_table, table_of
from dhd.data.tables.list_files import LIST_SUFFIXES, read_list
from dhd.data.tables.listings import Entry, Listing, read_text
from dhd.data.tables.parquet_files import parquet_records
from dhd.errors import DhdError

LISTING_SUFFIXES = (*TABLE_SUFFIXES, *LIST_SUFFIXES, *JSON_SUFFIXES, ".parquet")


def read_listing(path: Place, columns: Columns) -> Listing:
    """A header makes it a table whatever its name, since spreadsheets save tab-separated text as .txt."""
    if path.suffix.lower() not in LISTING_SUFFIXES:
        raise DhdError(f"{path}: this kind of table is not read. Save it as CSV.")
    if path.suffix.lower() == ".parquet":
        records = {f"row {row}": record for row, record in enumerate(parquet_records(path), start=1)}
        listing = _of_table(table_of(path, records, columns), columns)
    elif path.suffix.lower() in JSON_SUFFIXES:
        listing = _of_table(*read_json_table(path, read_text(path), columns))
    elif table := read_table(path, text := read_text(path), columns):
        listing = _of_table(table, columns)
    else:
        listing = read_list(path, text)
    if not listing.entries:
        raise DhdError(f"{path} lists no images.")
    return listing


def _of_table(table: Table, columns: Columns) -> Listing:
    rows = [row for row in table.rows if not is_left_behind(row.cell(table.image).strip())]
    return listing_of(replace(table, rows=rows), columns)


def listing_of(table: Table, columns: Columns) -> Listing:
    """An entry for each row. In a table of boxes, a row without one stands for an image in which nothing was found."""
    paths = table.paths()
    boxed = [row for row, path in enumerate(paths) if parts_of(path).region] if box_columns(table.header) else []
    if 0 < len(boxed) < len(paths):
        warnings.warn(f"{table.path}: {len(paths) - len(boxed)} row(s) have no box, and are left out.", stacklevel=1)
        table, paths = replace(table, rows=[table.rows[row] for row in boxed]), [paths[row] for row in boxed]
    # Label Studio has a row for each annotation of an image.
    repeats = "annotation_id" in table.header
    groups: dict[str | int, list[int]] = {}
    for row, path in enumerate(paths):
        groups.setdefault(path if repeats else row, []).append(row)

    def read_labels() -> list[tuple[str, ...]]:
        labels = table.labels(columns.label)
        return [tuple(dict.fromkeys(label for row in rows for label in labels[row])) for rows in groups.values()]

    firsts = [first for first, *_ in groups.values()]
    entries = [Entry(table.rows[first].where, paths[first]) for first in firsts]
    rows = [table.rows[first] for first in firsts]
    return Listing(table.path, entries, read_labels, table.layout, replace(table, rows=rows))
