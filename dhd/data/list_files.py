"""Text files with one image a line: a path, and perhaps a space and a label."""

import re
import warnings
from pathlib import Path

from dhd.data.decoding import IMAGE_SUFFIXES
from dhd.data.listings import Entry, listed_labels
from dhd.errors import DhdError

LIST_SUFFIXES = (".txt", ".lst", ".list")

# Paths and class names may both hold spaces, so it is the extension that ends the path.
_LINE = r'"?(?P<path>.+(?:{}))"?(?:\s+"?(?P<label>.+?)"?)?'
_IMAGE_LINE = re.compile(_LINE.format("|".join(map(re.escape, IMAGE_SUFFIXES))), re.IGNORECASE)
# A file in another format is a broken image like any other: named when it is read, or skipped.
_OTHER_LINE = re.compile(_LINE.format(r"\.[A-Za-z]\w*"))
_INTEGER = re.compile(r"-?\d+")
_SEVERAL_LABELS = re.compile(r"-?\d+(\s+-?\d+)+|.+\t.+")


def read_list(listing: Path, text: str) -> list[Entry]:
    """The entries in the file's `text`. Blank lines and `#` comments are skipped."""
    entries = []
    for number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        match = _IMAGE_LINE.fullmatch(line)
        if not line or line.startswith("# " if match else "#"):
            continue
        if not (match := match or _OTHER_LINE.fullmatch(line)):
            raise DhdError(
                f"{listing}, line {number}: {line[:200]!r} is not an image's path, alone or with a space and a label. "
                "A table needs a header, such as path,label."
            )
        entries.append(Entry(number, match["path"], match["label"] or ""))
    return entries


def list_labels(listing: Path, entries: list[Entry]) -> list[str]:
    """The labels, with integers named after the folders where the two pair off one to one."""
    labels = listed_labels(listing, entries)
    if several := next((entry for entry in entries if _SEVERAL_LABELS.fullmatch(entry.label)), None):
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
