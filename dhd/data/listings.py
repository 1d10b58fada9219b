"""What list files and CSV files share: lines that each give a path and perhaps a label."""

from pathlib import Path
from typing import NamedTuple

from dhd.data.decoding import unreadable
from dhd.data.files import ImageFiles
from dhd.errors import DhdError


class Entry(NamedTuple):
    """One listed image. `label` is empty where the line has none."""

    line: int
    path: str
    label: str


def read_text(listing: Path) -> str:
    """The file's text, with Unix line ends."""
    try:
        return listing.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DhdError(f"{listing} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise unreadable(str(listing), error) from error


def listed_images(listing: Path, entries: list[Entry]) -> ImageFiles:
    """The listed files, all of which must exist."""
    if not entries:
        raise DhdError(f"{listing} lists no images.")
    images = ImageFiles(str(listing), listing.parent, [entry.path for entry in entries])
    for index, entry in enumerate(entries):
        try:
            images.path(index).stat()
        except (OSError, ValueError) as error:
            raise unreadable(f"{listing}, line {entry.line}: {images.path(index)}", error) from error
    return images


def listed_labels(listing: Path, entries: list[Entry]) -> list[str]:
    """The labels as written, one for every image."""
    unlabelled = [entry for entry in entries if not entry.label]
    if len(unlabelled) == len(entries):
        raise DhdError(f"{listing} has no labels: a list needs one after each path, and a table a column named label.")
    if unlabelled:
        raise DhdError(f"{listing}, line {unlabelled[0].line}: {unlabelled[0].path} has no label.")
    return [entry.label for entry in entries]
