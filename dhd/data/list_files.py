"""Text files with one image a line: a path, and perhaps a space and a label."""

import re
import warnings
from pathlib import Path

from dhd.data.decoding import DICOM_ADVICE, IMAGE_SUFFIXES
from dhd.data.listings import Entry, listed_labels, read_text
from dhd.errors import DhdError

LIST_SUFFIXES = (".txt", ".lst", ".list")

# Paths and class names may both hold spaces, so it is the extension that ends the path.
_EXTENSION = "|".join(map(re.escape, IMAGE_SUFFIXES))
_LINE = re.compile(rf'"?(?P<path>.+(?:{_EXTENSION}))"?(?:\s+(?P<label>.+))?', re.IGNORECASE)
_ADVICE = "Images are JPEG, PNG, TIFF, BMP, WebP or GIF, and a table with a header must be named .csv."
_INTEGER = re.compile(r"-?\d+")
_SEVERAL_INTEGERS = re.compile(r"-?\d+(\s+-?\d+)+")


def read_list(listing: Path) -> list[Entry]:
    """The file's entries. Blank lines and `#` comments are skipped."""
    entries = []
    for number, line in enumerate(map(str.strip, read_text(listing).split("\n")), start=1):
        if match := _LINE.fullmatch(line):
            if not line.startswith("# "):
                entries.append(Entry(number, match["path"], match["label"] or ""))
        elif line and not line.startswith("#"):
            advice = DICOM_ADVICE if ".dcm" in line.lower() else _ADVICE
            raise DhdError(
                f"{listing}, line {number}: {line[:200]!r} is not an image's path, "
                f"alone or with a space and a label. {advice}"
            )
    return entries


def list_labels(listing: Path, entries: list[Entry]) -> list[str]:
    """The labels, with integers named after the folders where the two pair off one to one."""
    labels = listed_labels(listing, entries)
    if several := next((entry for entry in entries if _SEVERAL_INTEGERS.fullmatch(entry.label)), None):
        raise DhdError(f"{listing}, line {several.line}: {several.label!r} is several labels, but an image has one.")
    if not all(map(_INTEGER.fullmatch, labels)):
        return labels
    numbers = [str(int(label)) for label in labels]
    folders = [entry.path.replace("\\", "/").split("/")[:-1] for entry in entries]
    depth, count = min(map(len, folders)), len(set(numbers))
    # The outermost level that splits the classes names them, as in class folders. One class splits nothing.
    levels = [*range(depth if count > 1 else 0), *([-1] if depth else [])]
    for level in levels:
        names = [parts[level] for parts in folders]
        one_to_one = len(set(names)) == count == len(set(zip(names, numbers, strict=True)))
        if one_to_one and {"", ".", ".."}.isdisjoint(names):
            return names
    if conflict := _first_conflict(entries, ["/".join(parts) for parts in folders], numbers):
        warnings.warn(f"{listing}: the classes are named by their integers, since {conflict}.", stacklevel=1)
    return numbers


def _first_conflict(entries: list[Entry], folders: list[str], numbers: list[str]) -> str | None:
    """Two lines that keep several folders from naming the classes. A single folder was never meant to."""
    if len(set(folders)) == 1:
        return None
    first_in: dict[str, int] = {}
    first_with: dict[str, int] = {}
    for index, (folder, number) in enumerate(zip(folders, numbers, strict=True)):
        neighbour, namesake = first_in.setdefault(folder, index), first_with.setdefault(number, index)
        if numbers[neighbour] != number:
            return f"lines {entries[neighbour].line} and {entries[index].line} give one folder two labels"
        if folders[namesake] != folder:
            return f"lines {entries[namesake].line} and {entries[index].line} give two folders one label"
    return None
