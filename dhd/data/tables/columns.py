"""Which of a table's columns hold the images and the labels, whatever kind of file it came in."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dhd.data.images.formats import IMAGE_SUFFIXES, SHARD_SUFFIXES, VIDEO_SUFFIXES
from dhd.data.images.labels import NoLabelsError
from dhd.data.images.parts import parts_of
from dhd.data.images.places import Place, without_secrets
from dhd.data.tables.box_columns import box_columns, regions
from dhd.data.tables.cells import as_whole_numbers, from_text, is_guarded
from dhd.data.tables.label_studio import choices, linked_path
from dhd.data.tables.names import ID_NAMES, IMAGE_NAMES, LABEL_NAMES, named
from dhd.errors import DhdError

_HAS_EXTENSION = re.compile(r"\.[A-Za-z]\w*$")
_TICKS = {"1": True, "true": True, "0": False, "false": False, "": False}
_MOST_ROWS = 0.8
_COLUMNS_SHOWN = 20


class Columns(NamedTuple):
    """The columns that the user has named, and the form of the `boxes`."""

    image: str | None = None
    label: str | None = None
    boxes: str | None = None


class Row(NamedTuple):
    """A row's cells as they are written, and `where` it is, such as "line 3"."""

    where: str
    cells: list[str]

    def cell(self, column: int) -> str:
        """Empty if the row ends before that column."""
        return self.cells[column] if column < len(self.cells) else ""


class Candidate(NamedTuple):
    """A column that may hold the images. The lower the `doubt`, the better."""

    doubt: int
    position: int


def image_column(header: list[str], rows: Sequence[Row], chosen: str | None, by_content: bool) -> Candidate | None:
    """The column that is `chosen`, or has a usual name above paths, or alone holds images, or holds their ids."""
    if chosen is not None:
        return next((Candidate(0, column) for column in _called(header, chosen)), None)
    if any(map(_is_image, header)):
        return None
    first = [next((row.cell(column) for row in rows if row.cell(column).strip()), "") for column in range(len(header))]
    pictured = [column for column in range(len(header)) if rows and _is_image(rows[0].cell(column))]
    by_doubt = [
        [column for column in named(header, IMAGE_NAMES) if _HAS_EXTENSION.search(_file(first[column]))],
        pictured if by_content and len(pictured) == 1 else [],
        [column for column in named(header, IMAGE_NAMES + ID_NAMES) if first[column] and not pictured],
    ]
    return next((Candidate(doubt, found[0]) for doubt, found in enumerate(by_doubt) if found), None)


def no_image_column(path: Place, header: list[str]) -> DhdError:
    """The error for a table in which `image_column` finds none."""
    return DhdError(
        f"{path}: it is not clear which column holds the images. {_columns_found(header)} "
        "Name it with --image-column. A table needs a header, such as path,label."
    )


@dataclass(frozen=True)
class Table:
    """Rows under a header, and the column that holds the images. `boxes` is their form, if the user has told it."""

    path: Place
    header: list[str]
    rows: list[Row]
    image: int
    boxes: str | None = None

    @property
    def layout(self) -> str:
        """What to say of its columns at the end of a message."""
        return f" {_columns_found(self.header)} --image-column and --label-column choose among them."

    def paths(self) -> list[str]:
        """Each row's image, with any box after a #."""
        for column in named(self.header, LABEL_NAMES):
            self._column(column)  # A quote that is left open there swallows the next images.
        paths = list(map(_path, self._column(self.image)))
        if "" in paths:
            where = self.rows[paths.index("")].where
            raise DhdError(f"{self.path}, {where}: the column {self.header[self.image]} is empty.{self.layout}")
        if paths and paths[0].startswith("data:image/"):
            raise DhdError(f"{self.path}: the column {self.header[self.image]} holds images, not paths.{self.layout}")
        if self.boxes == "none":
            return paths
        if not (found := box_columns(self.header)):
            if self.boxes and not any(parts_of(path).region for path in paths):
                doubt = "no columns are named like a box's, such as xmin or bbox, so whole images are read"
                warnings.warn(f"{self.path}: {doubt}. {_columns_found(self.header)}", stacklevel=1)
            return paths
        # dhd's own predictions have the box in the name already.
        bare = (row for row, path in zip(self.rows, paths, strict=True) if not parts_of(path).region)
        boxes = regions(
            self.path, {row.where: [*map(row.cell, found.positions)] for row in bare}, found.form, self.boxes
        )
        return [f"{path}{boxes.get(row.where, '')}" for row, path in zip(self.rows, paths, strict=True)]

    def labels(self, chosen: str | None) -> list[tuple[str, ...]]:
        """Each row's labels, from the `chosen` column, a column a class, or the column with a usual name."""
        found = named(self.header, LABEL_NAMES) if chosen is None else _called(self.header, chosen)
        found = [column for column in found if column != self.image]
        if chosen is None and (ticked := self._ticked_classes(found)):
            return ticked
        if not found:
            fault = NoLabelsError if chosen is None else DhdError
            raise fault(f"{self.path} has no labels: no column is named {chosen or 'label'}.{self.layout}")
        labels = self._column(found[0])
        for other in found[1:]:
            cells = [row.cell(other) for row in self.rows]
            if any(cells) and not len(set(labels)) == len(set(cells)) == len(set(zip(labels, cells, strict=True))):
                doubt = f"the labels are read from {self.header[found[0]]}, though {self.header[other]} differs"
                warnings.warn(f"{self.path}: {doubt}.{self.layout}", stacklevel=1)
        return [choices(from_text(cell)) for cell in as_whole_numbers(labels)]

    def cells(self, name: str) -> list[str]:
        """Each row's text in the column of that `name`."""
        column = column_called(self.path, self.header, name)
        return list(map(from_text, as_whole_numbers([row.cell(column) for row in self.rows])))

    def _column(self, column: int) -> list[str]:
        for row in self.rows:
            if re.search(r"[\r\n]", row.cell(column).strip()) and not is_guarded(row.cell(column)):
                raise DhdError(f"{self.path}, {row.where}: a path or label spans lines. Is a quote left open?")
        return [row.cell(column) for row in self.rows]

    def _ticked_classes(self, label_columns: list[int]) -> list[tuple[str, ...]] | None:
        """Each row's classes, if there is a column of 0 and 1 for each. A class may be named like a label column."""
        ticks = {}
        for column, name in enumerate(self.header):
            cells = as_whole_numbers([row.cell(column).strip().lower() for row in self.rows])
            if name and column != self.image and any(cells) and set(cells) <= _TICKS.keys():
                ticks[column] = [_TICKS[cell] for cell in cells]
        if len(ticks) < 2 or not ticks.keys() >= set(label_columns):
            return None
        # Roboflow has a column for the images that have no class.
        real = [column for column in ticks if self.header[column] != "Unlabeled"]
        rows = [tuple(self.header[column] for column in real if ticks[column][row]) for row in range(len(self.rows))]
        single = [classes for classes in rows if len(classes) == 1]
        # Labels of 0 and 1 beside some flag do not tick one column a row.
        if label_columns and (len(single) < _MOST_ROWS * len(rows) or len(set(single)) < 2):
            if len(ticks) == len(self.header) - 1 > 2:
                doubt = f"the labels are read from {self.header[label_columns[0]]}, though every column is 0 or 1"
                warnings.warn(f"{self.path}: {doubt}.{self.layout}", stacklevel=1)
            return None
        return rows


def column_called(origin: object, header: list[str], name: str) -> int:
    """Its position, whatever its case and punctuation."""
    if not (found := _called(header, name)):
        raise DhdError(f"{origin}: no column is named {name}. {_columns_found(header)}")
    return found[0]


def _called(header: list[str], name: str) -> list[int]:
    return [header.index(name)] if name in header else named(header, [name])


def _path(cell: str) -> str:
    return without_secrets(linked_path(from_text(cell)))


def _file(cell: str) -> str:
    return parts_of(_path(cell)).file


def _is_image(cell: str) -> bool:
    return _file(cell).lower().endswith(IMAGE_SUFFIXES + VIDEO_SUFFIXES + SHARD_SUFFIXES * ("#" in cell))


def _columns_found(header: list[str]) -> str:
    names = [repr(without_secrets(name.strip())[:60]) for name in header]
    more = f" and {len(names) - _COLUMNS_SHOWN} more" if len(names) > _COLUMNS_SHOWN else ""
    return f"Its columns are {', '.join(names[:_COLUMNS_SHOWN])}{more}." if names else "It has no columns."
