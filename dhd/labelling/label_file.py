"""The table that a sitting writes its answers in, which may be anybody's."""

import math
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dhd.data import Files, ImageSet
from dhd.data.images.labels import NoLabelsError
from dhd.data.tables.cells import as_text
from dhd.data.tables.csv_files import TABLE_SUFFIXES
from dhd.data.tables.editing import Draft
from dhd.errors import DhdError
from dhd.labelling.rows import CHECK, NOTE, WEIGHT, Answered, read_rows


class LabelFile:
    """`rows` are the answers that it had at first, and `images` theirs."""

    def __init__(self, files: Files, target: ImageSet) -> None:
        self.path, self._columns = Path(files.path).expanduser(), files.columns
        if self.path.suffix.lower() not in TABLE_SUFFIXES:
            raise DhdError(f"{self.path}: the answers are kept in a table, whose name must end in .csv.")
        self.images, self.rows = target.subset(()), list[Answered]()
        if self._draft().table.rows:
            with suppress(NoLabelsError):
                self.images, self.rows = read_rows(files, target) or (self.images, self.rows)
        # A row is known by its path and by whether it has a weight, since only then is that surely a target's name.
        self._keys: dict[bytes, set[tuple[str, bool]]] = {}
        for at, row in enumerate(self.rows):
            self._keys.setdefault(self.images.digest(at), set()).add((row.entry.path, not math.isnan(row.weight)))

    def begin(self, texts: Iterable[str]) -> None:
        """Add the columns to a table with answers. Refuse one whose encoding could not hold the `texts`."""
        draft = self._draft()
        draft.encoded("".join(map(as_text, texts)))
        if self.rows:
            draft.save()

    def write(self, images: ImageSet, index: int, label: str, note: str, weight: float, check: bool) -> None:
        """In that image's row, or else in a new one. The answer is then on the disk."""
        draft, name, digest = self._draft(), images.name(index), images.digest(index)
        table, column, drawn = draft.table, draft.header.index, weight > 0
        answer = {draft.label: as_text(label), column(NOTE): note}
        drawing = {column(WEIGHT): f"{weight:g}" * drawn, column(CHECK): "check" * check}
        keys = self._keys.get(digest) or {(name, False)}.difference(*self._keys.values())
        paths = zip(table.rows, table.paths(), strict=True)
        own = [row.where for row, path in paths if (path, bool(row.cell(column(WEIGHT)).strip())) in keys]
        for where in own:
            draft.edit(where, answer if digest in self._keys else answer | drawing)
        if not own:
            draft.edit("the end", {table.image: as_text(name)} | answer | drawing)
        draft.save()
        if not own or digest not in self._keys:
            self._keys[digest] = {(name, drawn)}

    def _draft(self) -> Draft:
        """Read anew each time, so that nothing is lost that somebody has written meanwhile."""
        return Draft(self.path, self._columns, [NOTE, WEIGHT, CHECK])
