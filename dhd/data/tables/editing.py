"""Writing in a user's table of labels. It keeps its encoding and separator, and a row that is not edited its bytes."""

import csv
import io
import os
from contextlib import suppress
from itertools import product
from pathlib import Path

from dhd.data.tables.cells import as_text, from_text
from dhd.data.tables.columns import Columns, Table
from dhd.data.tables.csv_files import SEPARATORS, read_table, rows_of
from dhd.data.tables.listings import read_text
from dhd.data.tables.names import LABEL_NAMES, named
from dhd.errors import DhdError
from dhd.files import replacing

_FORMS = list(product(("", "\ufeff"), ("utf-8", "utf-16-le", "utf-16-be", "cp1252")))


class Draft:
    """The `table` at `path`, or a new one. Its `header` has a `label` column and the `further` ones."""

    def __init__(self, path: Path, columns: Columns, further: list[str]) -> None:
        self._path = path
        text, self._old = (read_text(path), path.read_bytes()) if path.exists() else ("", b"")
        self._mark, self._encoding = next(
            (mark, code) for mark, code in _FORMS if (mark + text).encode(code, "replace") == self._old
        )
        names = [columns.image or "image", columns.label or "label"]
        if set(text.strip().split(",")) <= {"", *names, *further}:
            text, table = ",".join(names) + "\r\n", Table(path, names, [], 0)
        else:
            table = read_table(path, text, columns) or Table(path, names, [], 0)
        self.table, self._ending = table, "\r\n" if "\r\n" in text else "\n"
        self._separator, headers = next((one, found) for one in SEPARATORS if (found := self._headers(text, one)))
        self._rows = self._split(text)
        likely = named(table.header, [columns.label] if columns.label else LABEL_NAMES)
        likely.sort(key=lambda at: table.header[at] != columns.label)
        self.label = next((at for at in likely if at != table.image), len(table.header))
        added = ["label"] * (self.label == len(table.header)) + [one for one in further if one not in table.header]
        self.header = table.header + added
        for where in headers if added else ():
            self.edit(where, dict(enumerate(added, len(table.header))))
        # Labels that are ticks, or are written as 1.0, are read so only while they all are.
        for row, labels in zip(table.rows, table.labels(columns.label), strict=True):
            if len(labels) == 1 and from_text(row.cell(self.label)) != labels[0]:
                self.edit(row.where, {self.label: as_text(labels[0])})

    def edit(self, where: str, changes: dict[int, str]) -> None:
        """Set some cells of a row. One that is not there yet comes last."""
        old = dict(enumerate(self._rows.get(where, ("", []))[1]))
        cells, line = [(old | changes).get(at, "") for at in range(len(self.header))], io.StringIO()
        csv.writer(line, delimiter=self._separator).writerow(cells)
        self._rows[where] = line.getvalue().removesuffix("\r\n") + self._ending, cells

    def encoded(self, text: str) -> bytes:
        """As the file would hold it."""
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError as error:
            raise DhdError(f"{self._path}: cannot hold {text[error.start]!r}. Save it as UTF-8.") from None

    def save(self) -> None:
        """Append what is new, or else replace the whole file at once."""
        content = self.encoded(self._mark + "".join(line for line, _ in self._rows.values()))
        if not self._old or not content.startswith(self._old):
            with replacing(self._path) as draft:
                draft.write_bytes(content)
            return
        try:
            with self._path.open("ab") as file:
                file.write(content[len(self._old) :])
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            with suppress(OSError):  # A full disk may have taken half a row.
                os.truncate(self._path, len(self._old))
            raise DhdError(f"{self._path}: cannot be written ({error.strerror}).") from error

    def _headers(self, text: str, separator: str) -> list[str]:
        return [row.where for row in rows_of(text, separator) if list(map(str.strip, row.cells)) == self.table.header]

    def _split(self, text: str) -> dict[str, tuple[str, list[str]]]:
        """Each row's text and cells. A quote that is left open would swallow what is added, so it is refused."""
        lines = io.StringIO(text if text.endswith(("\n", "\r")) else text + self._ending, newline="").readlines()
        reader, rows, start = csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=True), {}, 0
        try:
            for cells in reader:
                rows[f"line {reader.line_num}"] = "".join(lines[start : reader.line_num]), cells
                start = reader.line_num
        except csv.Error as error:
            raise DhdError(f"{self._path}, line {start + 1}: a quote is out of place ({error}).") from error
        return rows
