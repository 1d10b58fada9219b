"""What list files and tables share: entries that each give a path and perhaps a label."""

import codecs
import re
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dhd.data.images.ahead import ahead
from dhd.data.images.encoded import file_bytes
from dhd.data.images.files import ImageFiles
from dhd.data.images.labels import NoLabelsError
from dhd.data.images.places import Place
from dhd.data.tables.columns import Table
from dhd.errors import DhdError


class Entry(NamedTuple):
    """One listed image, and `where` it is listed, such as "line 3"."""

    where: str
    path: str


@dataclass(frozen=True)
class Listing:
    """A list file or a table. `read_labels` gives all the labels of each entry, and `layout` ends a message.

    A `table` has one row for each entry.
    """

    path: Place
    entries: list[Entry]
    read_labels: Callable[[], list[tuple[str, ...]]]
    layout: str = ""
    table: Table | None = None

    def labels(self, partly: bool = False) -> list[str]:
        """One label for each entry. If it may be only `partly` labelled, an entry without one has the empty one."""
        found = self.read_labels()
        if not any(found):
            raise NoLabelsError(f"{self.path} has no labels: none of its images is given one.{self.layout}")
        for entry, labels in zip(self.entries, found, strict=True):
            if len(labels) > 1:
                fault = f"{' and '.join(map(repr, labels))} are several labels, but an image has one"
                raise DhdError(f"{self.path}, {entry.where}: {fault}.{self.layout}")
            if not labels and not partly:
                raise DhdError(f"{self.path}, {entry.where}: {entry.path} has no label.{self.layout}")
        _warn_of_lookalikes(self.path, [labels[0] for labels in found if labels])
        return ["".join(labels) for labels in found]

    def cells(self, column: str) -> list[str]:
        """Each entry's text in that `column`."""
        if self.table is None:
            raise DhdError(f"{self.path}: no column is named {column}. It is a list with no header.")
        return self.table.cells(column)

    def check_present(self, images: ImageFiles, rows: Sequence[int], root: Place | None, allow_missing: bool) -> None:
        """Refuse `rows` whose files are not there."""
        present = ahead(images, images.exists, rows) if images.is_remote() else map(images.exists, rows)
        missing = [row for row, is_there in zip(rows, present, strict=True) if not is_there]
        if len(missing) == len(rows):
            advice = (
                f"Nothing under {root} matches the end of any listed path: check --root."
                if root
                else "None of the listed files is there: say where they are with --root DIR."
            ) + self.layout
        elif missing and not allow_missing:
            advice = f"{len(missing)} of the {len(rows)} listed files are missing: --skip-bad goes on without them."
        else:
            return
        where, path = self.entries[missing[0]].where, images.path(missing[0])
        raise DhdError(f"{self.path}, {where}: {path} cannot be read: no such file. {advice}")


def read_text(listing: Place) -> str:
    """The file's text, with its line ends as they are."""
    content = file_bytes(listing)
    # Excel's "Unicode Text" and PowerShell's `>` write UTF-16.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = _from_code_page(listing, content)
    if "\0" in text:
        raise _not_text(listing)
    return text


def _from_code_page(listing: Place, content: bytes) -> str:
    """Excel's plain CSV is in the system's code page, which the file does not name. So the guess is shown."""
    try:
        text = content.decode("cp1252")
    except UnicodeDecodeError as error:
        raise _not_text(listing) from error
    if "\0" in text or content.startswith(codecs.BOM_UTF8):
        raise _not_text(listing)
    example = next(line for line in text.splitlines() if not line.isascii())
    warnings.warn(
        f"{listing} is not UTF-8, so it is read as Western European (Windows-1252), as in {example[:200]!r}. "
        "If that looks wrong, save it as UTF-8.",
        stacklevel=1,
    )
    return text


def _not_text(listing: Place) -> DhdError:
    return DhdError(f"{listing} is not text in a known encoding. Save it as UTF-8.")


def _warn_of_lookalikes(listing: Place, labels: list[str]) -> None:
    """Typed labels such as "Cat" and "cat." would become two classes unnoticed."""
    first_spelling: dict[str, str] = {}
    for label in dict.fromkeys(unicodedata.normalize("NFC", label) for label in labels):
        plain = re.sub(r"[\s_]|\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
        if (other := first_spelling.setdefault(plain, label)) != label:
            warnings.warn(f"{listing}: {other!r} and {label!r} look alike, but are two classes.", stacklevel=1)
            return
