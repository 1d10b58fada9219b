"""Text files with one image a line: a path, and perhaps a space and a label."""

import re
from pathlib import Path

from dhd.data.decoding import DICOM_ADVICE, IMAGE_SUFFIXES
from dhd.data.listings import Entry, listed_labels, read_text
from dhd.errors import DhdError

LIST_SUFFIXES = (".txt", ".lst", ".list")

# Paths and class names may both hold spaces, so it is the extension that ends the path.
_EXTENSION = "|".join(map(re.escape, IMAGE_SUFFIXES))
_LINE = re.compile(rf'"?(?P<path>.+(?:{_EXTENSION}))"?(?:\s+(?P<label>.+))?', re.IGNORECASE)
_INTEGER = re.compile(r"-?\d+")


def read_list(listing: Path) -> list[Entry]:
    """The file's entries. Blank lines and `#` comments are skipped."""
    entries = []
    for number, line in enumerate(map(str.strip, read_text(listing).split("\n")), start=1):
        if match := _LINE.fullmatch(line):
            if not line.startswith("# "):
                entries.append(Entry(number, match["path"], match["label"] or ""))
        elif line and not line.startswith("#"):
            advice = DICOM_ADVICE if ".dcm" in line.lower() else "A table with a header must be named .csv."
            raise DhdError(
                f"{listing}, line {number}: {line[:200]!r} is not an image's path, "
                f"alone or with a space and a label. {advice}"
            )
    return entries


def list_labels(listing: Path, entries: list[Entry]) -> list[str]:
    """The labels, with integers named after the folders where the two pair off one to one."""
    labels = listed_labels(listing, entries)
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
    return numbers
