"""What list files and CSV files share: lines that each give a path and perhaps a label."""

import codecs
import re
import unicodedata
import warnings
from pathlib import Path
from typing import NamedTuple

from dhd.data.files import ImageFiles, file_bytes
from dhd.data.labels import NoLabelsError
from dhd.data.roots import locate
from dhd.errors import DhdError

_WHOLE_WITH_POINT = re.compile(r"(-?\d+)[.,]0+")


class Entry(NamedTuple):
    """One listed image. `label` is empty where the line has none."""

    line: int
    path: str
    label: str


def read_text(listing: Path) -> str:
    """The file's text, with Unix line ends."""
    content = file_bytes(listing)
    # Excel's "Unicode Text" and PowerShell's `>` write UTF-16.
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        text = _from_code_page(listing, content)
    if "\0" in text:
        raise _not_text(listing)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _from_code_page(listing: Path, content: bytes) -> str:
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


def _not_text(listing: Path) -> DhdError:
    return DhdError(f"{listing} is not text in a known encoding. Save it as UTF-8.")


def listed_images(listing: Path, entries: list[Entry], root: Path | None, allow_missing: bool) -> ImageFiles:
    """The listed files, under `root` if they are there."""
    if not entries:
        raise DhdError(f"{listing} lists no images.")
    images = locate(listing, [entry.path for entry in entries], root)
    missing = [index for index in range(len(images)) if not images.exists(index)]
    if len(missing) == len(images):
        advice = (
            f"Nothing under {root} matches the end of any listed path: check --root."
            if root
            else "None of the listed files is there: say where they are with --root DIR."
        )
    elif missing and not allow_missing:
        advice = f"{len(missing)} of the {len(images)} listed files are missing: --skip-bad goes on without them."
    else:
        return images
    first = entries[missing[0]]
    raise DhdError(f"{listing}, line {first.line}: {images.path(missing[0])} cannot be read: no such file. {advice}")


def listed_labels(listing: Path, entries: list[Entry]) -> list[str]:
    """The labels as written, one for every image. A column of 1.0, 2.0 and so on holds integers."""
    unlabelled = [entry for entry in entries if not entry.label]
    if len(unlabelled) == len(entries):
        raise NoLabelsError(
            f"{listing} has no labels: a list needs one after each path, and a table a column named label."
        )
    if unlabelled:
        raise DhdError(f"{listing}, line {unlabelled[0].line}: {unlabelled[0].path} has no label.")
    if all(_WHOLE_WITH_POINT.fullmatch(entry.label) for entry in entries):
        return [_WHOLE_WITH_POINT.sub(r"\1", entry.label) for entry in entries]
    _warn_of_lookalikes(listing, entries)
    return [entry.label for entry in entries]


def _warn_of_lookalikes(listing: Path, entries: list[Entry]) -> None:
    """Typed labels such as "Cat" and "cat." would become two classes unnoticed."""
    first_spelling: dict[str, str] = {}
    for label in dict.fromkeys(unicodedata.normalize("NFC", entry.label) for entry in entries):
        plain = re.sub(r"[\s_]|\.0*$", "", unicodedata.normalize("NFKC", label).casefold())
        if (other := first_spelling.setdefault(plain, label)) != label:
            warnings.warn(f"{listing}: {other!r} and {label!r} look alike, but are two classes.", stacklevel=1)
            return
