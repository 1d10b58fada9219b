"""Opening the labels that a run may learn from."""

import os
import unicodedata
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from dhd.data import Data, Files, ImageSet, LabelledImages, open_labelled
from dhd.data.batches.samples import content_order
from dhd.data.images.image_set import Joined
from dhd.data.images.labels import label_names
from dhd.data.tables.columns import Columns
from dhd.data.tables.listing_files import LISTING_SUFFIXES, read_listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError

_MOST_LABELS = 3000


@dataclass(frozen=True)
class GivenLabels:
    """Each image once, in the order of their content. `labels` index `classes`, which end with `new_classes`.

    `rounds` says which of the sets that were given each image first came in.
    """

    images: ImageSet
    labels: Tensor
    rounds: Tensor
    classes: list[str]
    new_classes: list[str]


def open_given(sets: Sequence[Data], target: ImageSet, known: list[str], new_classes: bool) -> GivenLabels:
    """The labelled part of each of `sets`. Of two labels for one image the later counts, with a warning."""
    opened = [_of_target(data, target) or open_labelled(data, target.conversion, partly=True) for data in sets]
    classes = list(known)
    for labelled in opened:
        if new_classes:
            classes = _extended(classes, labelled)
        try:
            labelled.indices(classes)
        except DhdError as error:
            raise DhdError(f"{error} Mend the spelling, or add them with --new-classes.") from None
    images = Joined([labelled.images for labelled in opened])
    names = [name for labelled in opened for name in labelled.labels]
    rounds = [number for number, labelled in enumerate(opened) for _ in labelled.labels]
    first: dict[bytes, int] = {}
    for index in content_order(images):
        if names[earlier := first.setdefault(images.digest(index), index)] != names[index]:
            both = f"{names[earlier]!r} and then {names[index]!r}"
            warnings.warn(f"{images.name(index)!r} is labelled {both}. The later label counts.", stacklevel=1)
            names[earlier] = names[index]
    if len(kept := list(first.values())) > _MOST_LABELS:
        advice = f"A random {_MOST_LABELS:,} are learnt from. With so many, train a new model."
        warnings.warn(f"{images.origin}: has {len(kept):,} labels. {advice}", stacklevel=1)
        kept = kept[:_MOST_LABELS]
    labels = torch.tensor([classes.index(names[index]) for index in kept]).long()
    return GivenLabels(images.subset(kept), labels, torch.tensor(rounds).long()[kept], classes, classes[len(known) :])


def _extended(classes: list[str], labelled: LabelledImages) -> list[str]:
    """With the classes that only `labelled` has. Another spelling of a class would take that class's images."""
    known, new = {_plain(name): name for name in classes}, [name for name in labelled.classes if name not in classes]
    for name in new:
        if (first := known.setdefault(_plain(name), name)) != name:
            shown = ascii if unicodedata.normalize("NFKC", name) == unicodedata.normalize("NFKC", first) else repr
            raise DhdError(
                f"{labelled.images.origin}: the new class {shown(name)} differs from {shown(first)} only in letter "
                "case, spacing or the form of its characters. Spell them alike, or give it a name of its own."
            )
    return [*classes, *new]


def _plain(name: str) -> str:
    """Without case, Unicode's variant forms, and what stands between words or cannot be seen."""
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", name).casefold())
    return "".join(one for one in folded if one.isprintable() and one not in " _")


def _of_target(data: Data, target: ImageSet) -> LabelledImages | None:
    """A table whose files are not where it says, and which names images as `suggest` does: by their target's names."""
    files = Files(data) if isinstance(data, str | os.PathLike) else data
    if not isinstance(files, Files):
        return None
    path = Path(files.path).expanduser()
    if path.suffix.lower() not in LISTING_SUFFIXES or not path.is_file():
        return None
    with warnings.catch_warnings(record=True) as noted:
        listing = read_listing(path, Columns(files.image_column, files.label_column))
        rows = [(entry, label) for entry, label in zip(listing.entries, listing.labels(True), strict=True) if label]
        beside = locate(path, [entry.path for entry, _ in rows], None)
    places = {target.name(index): index for index in range(len(target))}
    # A link for Label Studio begins with the name of the target's own folder.
    places = {f"{link_folder(target)}{name}": index for name, index in places.items()} | places
    missing = [entry for entry, _ in rows if entry.path not in places]
    are_beside = all(map(beside.exists, range(len(beside))))
    for index, (entry, _) in enumerate(rows) if are_beside and not missing else ():
        if beside.digest(index) != target.digest(places[entry.path]):
            raise DhdError(
                f"{path}, {entry.where}: {entry.path} is one image beside the table, and another in {target.origin}. "
                "For the target's, move the table. For the others, write their full paths."
            )
    if len(missing) == len(rows) or are_beside or (missing and files.root):
        return None
    for warning in noted:
        warnings.warn(warning.message, stacklevel=1)
    if missing:
        fault = f"{path}, {missing[0].where}: {target.origin} has no image {missing[0].path}."
        if not files.skip_bad:
            raise DhdError(f"{fault} --skip-bad goes on without it.")
        warnings.warn(f"{fault} {len(missing)} such labels are left out.", stacklevel=1)
    rows = [(entry, label) for entry, label in rows if entry.path in places]
    images = target.subset(places[entry.path] for entry, _ in rows)
    images.origin = str(path)
    return LabelledImages(images, label_names((label for _, label in rows), images.origin))


def link_folder(target: ImageSet) -> str:
    """What stands before an image's name in a link to it: its folder's name, if the target is a folder."""
    return f"{Path(target.origin).resolve().name}/" if Path(target.origin).is_dir() else ""
