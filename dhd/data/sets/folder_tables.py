"""The labels of a folder that holds its own tables, as Hugging Face's and Roboflow's do."""

import os

from dhd.data.images.files import ImageFiles
from dhd.data.images.labels import NoLabelsError
from dhd.data.images.parts import parts_of
from dhd.data.images.places import Place
from dhd.data.sets.folders import Folder
from dhd.data.tables.columns import Columns
from dhd.data.tables.listing_files import read_listing
from dhd.data.tables.listings import Listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError


def tabled_column(folder: Folder, columns: Columns, name: str) -> list[str]:
    """Each image's text in the column of that `name`, which is empty for one that no table lists."""
    if not folder.tables:
        raise DhdError(f"{folder.path}: no column is named {name}. It holds no table, such as metadata.csv.")
    known: dict[str, str] = {}
    for table in folder.tables:
        listing, listed = _read(table, columns)
        known |= zip(_keys(listed), listing.cells(name), strict=True)
    return [known.get(key, "") for key in _keys(folder.images)]


def tabled_labels(folder: Folder, columns: Columns, skip_bad: bool, partly: bool) -> list[str]:
    """Each image's label. If the folder may be only `partly` labelled, an image without one has the empty one."""
    known: dict[str, str] = {}
    for table in folder.tables:
        listing, listed = _read(table, columns)
        listing.check_present(listed, range(len(listed)), None, skip_bad)
        try:
            labels = listing.labels(partly)
        except NoLabelsError as error:
            if not any("/" in name for name in folder.names):
                raise
            raise DhdError(f"{error} If the folders beside it are the classes, move it out.") from error
        for key, entry, label in zip(_keys(listed), listing.entries, labels, strict=True):
            if label and (other := known.setdefault(key, label)) != label:
                raise DhdError(f"{table}, {entry.where}: {entry.path} has two labels, {other!r} and {label!r}.")
    labels = [known.get(key, "") for key in _keys(folder.images)]
    if "" in labels and not (partly and any(labels)):
        raise DhdError(
            f"{folder.path}: {labels.count('')} image(s) are not in {folder.tables[0].name}, such as "
            f"{folder.names[labels.index('')]}. Pass the table itself to read only those that it lists."
        )
    return labels


def _read(table: Place, columns: Columns) -> tuple[Listing, ImageFiles]:
    listing = read_listing(table, columns)
    if any(parts_of(entry.path).file != entry.path for entry in listing.entries):
        raise DhdError(
            f"{table} is about boxes or frames, and not whole files. Pass it in place of its folder. "
            "--boxes none reads whole images."
        )
    return listing, locate(table, [entry.path for entry in listing.entries], table.parent)


def _keys(files: ImageFiles) -> list[str]:
    return [os.path.normpath(str(files.path(index))) for index in range(len(files))]
