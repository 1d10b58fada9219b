"""CSV and TSV files as spreadsheets save them."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from dhd.data.images.places import Place
from dhd.data.tables.columns import Columns, Row, Table, image_column, no_image_column
from dhd.errors import DhdError

TABLE_SUFFIXES = (".csv", ".tsv")
SEPARATORS = ",;\t|"

_ROWS_SEARCHED = 50


def read_table(path: Place, text: str, columns: Columns) -> Table | None:
    """The table under the row that is most surely its header, or None for a text file that is no table."""
    is_table = path.suffix.lower() in TABLE_SUFFIXES
    try:
        tops = {separator: list(islice(rows_of(text, separator), _ROWS_SEARCHED)) for separator in SEPARATORS}
        # A title has fewer cells than the header, and so has a header that is cut at the wrong separator.
        headers = [
            ((-found.doubt, len(row.cells), sum(map(bool, row.cells)), -position), separator, position, found.position)
            for separator, top in tops.items()
            for position, row in enumerate(top)
            if (found := image_column(row.cells, top[position + 1 :], columns.image, by_content=is_table))
        ]
        if not headers and not is_table:
            return None
        if not headers:
            raise no_image_column(
                path, max((row.cells for top in tops.values() for row in top[:3]), key=len, default=[])
            )
        _, separator, position, column = max(headers, key=lambda header: header[0])
        header, *rows = islice(rows_of(text, separator), position, None)
    except csv.Error as error:
        raise DhdError(f"{path} is not a valid table: {error}.") from error
    for row in rows:
        if any(map(str.strip, row.cells[len(header.cells) :])):
            raise DhdError(f"{path}, {row.where}: more cells than the header. Quote any with a separator.")
    # Tables that were joined end to end repeat their header.
    rows = [row for row in rows if row.cells != header.cells]
    return Table(path, list(map(str.strip, header.cells)), rows, column, columns.boxes)


def rows_of(text: str, separator: str) -> Iterator[Row]:
    """Those that are not empty."""
    # Label Studio's exports can hold whole images. The limit is the process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for cells in reader:
        if any(map(str.strip, cells)):
            yield Row(f"line {reader.line_num}", cells)
