"""Any file that lists images, as a `Listing`."""

from dataclasses import replace
from pathlib import Path

from dhd.data.images.junk import is_left_behind
from dhd.data.tables.columns import Columns, Table
from dhd.data.tables.csv_files import TABLE_SUFFIXES, read_table
from dhd.data.tables.json_tables import JSON_SUFFIXES, read_json_table
from dhd.data.tables.list_files import LIST_SUFFIXES, read_list
from dhd.data.tables.listings import Entry, Listing, read_text
from dhd.errors import DhdError

LISTING_SUFFIXES = (*TABLE_SUFFIXES, *LIST_SUFFIXES, *JSON_SUFFIXES)


def read_listing(path: Path, columns: Columns) -> Listing:
    """A header makes it a table whatever its name, since spreadsheets save tab-separated text as .txt."""
    if path.suffix.lower() not in LISTING_SUFFIXES:
        raise DhdError(f"{path}: this kind of table is not read. Save it as CSV.")
    text = read_text(path)
    if path.suffix.lower() in JSON_SUFFIXES:
        listing = _of_table(*read_json_table(path, text, columns))
    elif table := read_table(path, text, columns):
        listing = _of_table(table, columns)
    else:
        listing = read_list(path, text)
    if not listing.entries:
        raise DhdError(f"{path} lists no images.")
    return listing


def _of_table(table: Table, columns: Columns) -> Listing:
    table = replace(table, rows=[row for row in table.rows if not is_left_behind(row.cell(table.image).strip())])
    paths = table.paths()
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
