"""The rows of a table of labels that have an answer, and the image that each stands for."""

import math
import os
import warnings
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dhd.data import Data, Files, ImageSet
from dhd.data.images.image_set import Joined
from dhd.data.images.labels import NoLabelsError, label_names
from dhd.data.images.places import Place
from dhd.data.images.skipping import readable_indices
from dhd.data.sets.listed import listed_images
from dhd.data.sets.stored import is_listing
from dhd.data.tables.cells import as_number
from dhd.data.tables.listing_files import read_listing
from dhd.data.tables.listings import Entry, Listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError

# The columns that `dhd label` adds. A user's own table may well have a weight or a note.
WEIGHT, NOTE, CHECK = "dhd_weight", "dhd_note", "dhd_check"
NOTES = "none of these", "skipped"


class Answered(NamedTuple):
    """A row with a `label`, or else with one of the `NOTES`.

    An image that `dhd label` drew has a `weight`. A `check` image is kept for calibrating. All rows
    of a table that it has worked on are `watched`.
    """

    entry: Entry
    label: str
    note: str
    weight: float
    check: bool
    watched: bool

    @property
    def teaches(self) -> bool:
        """Whether a run may learn from it."""
        return bool(self.label) and not self.check


def read_rows(data: Data, target: ImageSet) -> tuple[ImageSet, list[Answered]] | None:
    """None if `data` is no list or table. Its images are where it says, or else have their names in the `target`."""
    files = Files(data) if isinstance(data, str | os.PathLike) else data
    if not isinstance(files, Files) or not is_listing(files):
        return None
    path, root = files.place, files.root_place
    listing = read_listing(path, files.columns)
    rows, folder, named = _answered(listing), link_folder(target), {entry.path for entry in listing.entries}
    names = enumerate(map(target.name, range(len(target))))
    places = {name: index for index, name in names if name in named or folder + name in named}
    # A link for Label Studio begins with the name of the target's own folder.
    places = {folder + name: index for name, index in places.items()} | places
    found, parts = {row.entry: places[row.entry.path] for row in rows if row.entry.path in places}, [target]
    listed = [row for row in rows if math.isnan(row.weight)]
    labelled = [at for at, row in enumerate(listed) if row.label]
    entries = [row.entry for row in listed]
    if not _names_the_target(path, [entries[at] for at in labelled] or entries, bool(root), target, places):
        located = locate(path, [entry.path for entry in entries], root)
        if labelled:
            replace(listing, entries=entries).check_present(located, labelled, root, files.skip_bad)
        found |= {row.entry: len(target) + at for at, row in enumerate(listed) if row.label or located.exists(at)}
        parts.append(listed_images(located).converted(target.conversion))
    if missing := [row.entry for row in rows if row.teaches and row.entry not in found]:
        fault = f"{path}, {missing[0].where}: {target.origin} has no image {missing[0].path}."
        if not files.skip_bad:
            raise DhdError(f"{fault} --skip-bad goes on without it.")
        warnings.warn(f"{fault} {len(missing)} such labels are left out.", stacklevel=1)
    rows = [row for row in rows if row.entry in found]
    images = Joined(parts, [found[row.entry] for row in rows])
    images.origin = str(path)
    kept = readable_indices(images) if files.skip_bad and rows else range(len(rows))
    return images.subset(kept), [rows[at] for at in kept]


def link_folder(target: ImageSet) -> str:
    """What stands before an image's name in a link to it: its folder's name, if the target is a folder."""
    return f"{Path(target.origin).resolve().name}/" if Path(target.origin).is_dir() else ""


def _answered(listing: Listing) -> list[Answered]:
    table, rows = listing.table, []
    cells = [dict(zip(table.header, row.cells, strict=False)) for row in table.rows] if table else []
    notes = [next((note for note in NOTES if note in (row.get(NOTE), row.get("note"))), "") for row in cells]
    try:
        labels = listing.labels(partly=True)
    except NoLabelsError:
        if not any(notes):
            raise
        labels = [""] * len(notes)
    for at, (entry, label) in enumerate(zip(listing.entries, labels, strict=True)):
        row, note = (cells[at], notes[at]) if table else ({}, "")
        if label or note:
            label, note = (label_names([label], str(listing.path))[0], "") if label else ("", note)
            weight = _weight(row.get(WEIGHT, ""), f"{listing.path}, {entry.where}")
            check, watched = bool(row.get(CHECK, "").strip()), bool(table and WEIGHT in table.header)
            rows.append(Answered(entry, label, note, weight, check, watched))
    return rows


def _weight(cell: str, where: str) -> float:
    with suppress(ValueError):
        if not cell.strip() or 0 < as_number(cell) < math.inf:
            return as_number(cell.strip() or "nan")
    raise DhdError(f"{where}: {WEIGHT} is a number above 0 or empty, and not {cell!r}.")


def _names_the_target(
    path: Place, entries: list[Entry], rooted: bool, target: ImageSet, places: dict[str, int]
) -> bool:
    """Whether the table's files are not where it says, and it names images as `suggest` does."""
    beside = locate(path, [entry.path for entry in entries], None)
    missing = [entry for entry in entries if entry.path not in places]
    are_beside = all(map(beside.exists, range(len(beside))))
    own = listed_images(beside) if are_beside and not missing else beside.subset(())
    for index, entry in enumerate(entries[: len(own)]):
        if own.digest(index) != target.digest(places[entry.path]):
            raise DhdError(
                f"{path}, {entry.where}: {entry.path} is one image beside the table, and another in {target.origin}. "
                "For the target's, move the table. For the others, write their full paths."
            )
    return not missing if are_beside or rooted else len(missing) < len(entries)
