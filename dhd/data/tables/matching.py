"""Finding the images of a table's rows among a set that is already open."""

import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from dhd.data.images.formats import IMAGE_SUFFIXES
from dhd.data.images.image_set import ImageSet
from dhd.data.images.parts import parts_of
from dhd.data.images.places import Place
from dhd.data.tables.listings import Listing
from dhd.data.tables.roots import locate
from dhd.errors import DhdError


def matches(listing: Listing, images: ImageSet, root: Place | None) -> list[list[int]]:
    """For each entry, the indices of the `images` that it stands for. Copies of one file may share an entry.

    An entry names an image as `dhd predict` does, or by its file's name alone if no other image has that. Otherwise it
    is a path to a file with the same content, which is looked for under `root` or the images' own folder.
    """
    by_name: dict[str, list[int]] = defaultdict(list)
    by_file: dict[str, list[int]] = defaultdict(list)
    for index in range(len(images)):
        by_name[name := _plain(images.name(index))].append(index)
        file = name.rpartition("/")[2]
        for spelling in {file, file.rpartition(".")[0] if file.lower().endswith(IMAGE_SUFFIXES) else file}:
            by_file[spelling].append(index)
    names = [_plain(entry.path) for entry in listing.entries]
    for entry, name in zip(listing.entries, names, strict=True):
        if name not in by_name and len(by_file.get(name, ())) > 1:
            both = " or ".join(map(images.name, by_file[name][:2]))
            raise DhdError(f"{listing.path}, {entry.where}: {entry.path} could be {both}. List it with its folder.")
    found = [by_name.get(name) or by_file.get(name, []) for name in names]
    if all(found):
        return found
    folder = Path(images.origin)
    files = locate(
        listing.path, [entry.path for entry in listing.entries], root or (folder if folder.is_dir() else None)
    )
    by_content: dict[bytes, list[int]] = defaultdict(list)
    for index in range(len(images)):
        by_content[images.digest(index)].append(index)

    def is_whole(row: int) -> bool:
        return parts_of(files.name(row)).file == files.name(row) and files.exists(row)

    return [known or (by_content[files.digest(row)] if is_whole(row) else []) for row, known in enumerate(found)]


def _plain(path: str) -> str:
    """The same whichever system wrote it."""
    return re.sub(r"\A(\./)+", "", unicodedata.normalize("NFC", path).replace("\\", "/"))
