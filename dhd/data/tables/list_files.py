"""Text files with one image a line: a path, and perhaps a space and a label."""

import re
import warnings

from dhd.data.images.formats import IMAGE_SUFFIXES
from dhd.data.images.junk import is_left_behind
from dhd.data.images.places import Place, without_secrets
from dhd.data.tables.cells import as_whole_numbers
from dhd.data.tables.listings import Entry, Listing
from dhd.errors import DhdError

LIST_SUFFIXES = (".txt", ".lst", ".list")

# Paths and class names may both hold spaces, so it is the extension that ends the path.
_LINE = r'"?(?P<path>.+(?:{}))"?(?:\s+"?(?P<label>.+?)"?)?'
_IMAGE_LINE = re.compile(_LINE.format("|".join(map(re.escape, IMAGE_SUFFIXES))), re.IGNORECASE)
# A file in another format is a broken image like any other: named when it is read, or skipped.
_OTHER_LINE = re.compile(_LINE.format(r"\.[A-Za-z]\w*"))
_LINK = re.compile(r'\A"?\w+://[^\s"]+')
_INTEGER = re.compile(r"-?\d+")
_SEVERAL_LABELS = re.compile(r"-?\d+(\s+-?\d+)+|.+\t.+")


def read_list(listing: Place, text: str) -> Listing:
    """The entries in the file's `text`. Blank lines and `#` comments are skipped."""
    entries, labels = [], []
    for number, line in enumerate(map(str.strip, re.split(r"\r\n?|\n", text)), start=1):
        line = _LINK.sub(lambda link: without_secrets(link[0]), line)
        match = _IMAGE_LINE.fullmatch(line)
        if not line or line.startswith("# " if match else "#"):
            continue
        if not (match := match or _OTHER_LINE.fullmatch(line)):
            raise DhdError(
                f"{listing}, line {number}: {line[:200]!r} is not an image's path, alone or with a space and a label. "
                "A table needs a header, such as path,label."
            )
        if not is_left_behind(match["path"]):
            entries.append(Entry(f"line {number}", match["path"]))
            labels.append(match["label"] or "")
    return Listing(listing, entries, lambda: _labels(listing, entries, as_whole_numbers(labels)))


def _labels(listing: Place, entries: list[Entry], labels: list[str]) -> list[tuple[str, ...]]:
    for entry, label in zip(entries, labels, strict=True):
        if _SEVERAL_LABELS.fullmatch(label):
            raise DhdError(f"{listing}, {entry.where}: {label!r} is several labels, but an image has one.")
    if all(map(_INTEGER.fullmatch, labels)):
        labels = _named_after_folders(listing, entries, labels)
    return [(label,) if label else () for label in labels]


def _named_after_folders(listing: Place, entries: list[Entry], labels: list[str]) -> list[str]:
    """Integers take the folders' names where the two pair off one to one."""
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
            return f"{entries[neighbour].where} and {entries[index].where} give one folder two labels"
        if folders[namesake] != folder:
            return f"{entries[namesake].where} and {entries[index].where} give two folders one label"
    return None
