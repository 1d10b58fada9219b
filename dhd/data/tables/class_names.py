"""The names of a classifier's outputs, as users give them and as checkpoints hold them."""

import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from dhd.data.tables.csv_files import SEPARATORS, TABLE_SUFFIXES, rows_of
from dhd.data.tables.listings import read_text
from dhd.data.tables.names import LABEL_NAMES, named
from dhd.errors import DhdError

ClassNames = str | PathLike[str] | Iterable[str | int] | Mapping[Any, Any]

_IN_A_CHECKPOINT = ("classes", "class_names", "label_names", "class_to_idx", "idx_to_class", "id2label", "label2id")
_FILE_SUFFIXES = (".txt", ".json", ".names", *TABLE_SUFFIXES)
_NAME_COLUMNS = ("classname", "labelname", "name", "classes", *LABEL_NAMES)
_INDEX_COLUMNS = ("index", "idx", "id", "classid", "labelid", "classindex")
_BEFORE_A_DESCRIPTION = re.compile(r"\s*[:=\t]\s*")


def parse_classes(given: ClassNames, described: bool = False) -> dict[str, str]:
    """Each name, in the order of the outputs, with its description or an empty one.

    They come as `A,B,C`, a file, a list, or a mapping between names and indices. If they may be `described`, a
    mapping can give descriptions too, and so can the form `name: description`.
    """
    entries = _entries(given)
    if described and not isinstance(entries, Mapping):
        pairs = [(*_BEFORE_A_DESCRIPTION.split(entry, maxsplit=1), "")[:2] for entry in entries]
    else:
        pairs = list(entries.items()) if isinstance(entries, Mapping) else [(entry, "") for entry in entries]
    names = [unicodedata.normalize("NFC", name) for name, *_ in pairs]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DhdError(f"classes must name each output once, and {repeated[0]!r} is there twice.")
    if not names or not all(names):
        raise DhdError("classes must name each output once, and a name is empty.")
    return {name: description for name, (_, description) in zip(names, pairs, strict=True)}


def classes_among(notes: Mapping[str, Any]) -> list[str] | None:
    """The names that were saved beside some weights, if any."""
    return next((list(_entries(notes[key])) for key in _IN_A_CHECKPOINT if _are_names(notes.get(key))), None)


def made_unique(names: Iterable[str]) -> list[str]:
    """A repeated name gains its index. ImageNet has the crane that flies and the one that lifts."""
    names = [unicodedata.normalize("NFC", str(name)) for name in names]
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _are_names(note: object) -> bool:
    parts = [*note, *note.values()] if isinstance(note, Mapping) else note
    return isinstance(parts, list | tuple) and bool(parts) and all(isinstance(part, str | int) for part in parts)


def _entries(given: ClassNames) -> list[str] | dict[str, str]:
    if isinstance(given, str | PathLike):
        text = str(given)
        if "," not in text or Path(text).suffix.lower() in _FILE_SUFFIXES:
            return _read(Path(given))
        return [name.strip() for name in next(csv.reader([text], skipinitialspace=True))]
    if isinstance(given, set | frozenset):
        raise DhdError("classes name the outputs in order, and a set has none. Pass a list.")
    if not isinstance(given, Mapping):
        return list(map(str, given))
    keys_count, values_count = (all(str(index).isdecimal() for index in side) for side in (given, given.values()))
    # Names can be digits too. Then the indices are those that are not text, or else the keys.
    if values_count and not (keys_count and all(isinstance(index, str) for index in given.values())):
        return _by_index((int(index), name) for name, index in given.items())
    if keys_count:
        return _by_index((int(index), name) for index, name in given.items())
    return {str(name): str(description or "") for name, description in given.items()}


def _by_index(pairs: Iterable[tuple[int, object]]) -> list[str]:
    ordered = sorted(pairs, key=lambda pair: pair[0])
    if [index for index, _ in ordered] != list(range(len(ordered))):
        raise DhdError(f"The classes' indices must count the outputs from 0 to {len(ordered) - 1}, each once.")
    return [str(name) for _, name in ordered]


def _read(path: Path) -> list[str] | dict[str, str]:
    if not path.is_file():
        raise DhdError(f"{path}: is neither a file of class names nor a list such as glass,metal.")
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return _of_table(path, text)
    if suffix != ".json":
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        numbered = [re.fullmatch(rf"{index}[\s:,]+(.+)", line) for index, line in enumerate(lines)]
        return [match[1] for match in numbered if match] if all(numbered) else lines
    try:
        value = json.loads(text)
    except ValueError as error:
        raise DhdError(f"{path}: is not valid JSON ({error}).") from error
    if not isinstance(value, list | dict):
        raise DhdError(f"{path}: holds no list of class names.")
    return (isinstance(value, dict) and classes_among(value)) or _entries(value)


def _of_table(path: Path, text: str) -> list[str] | dict[str, str]:
    """A column of names under any header, with perhaps one of indices or descriptions. Or one row of names."""
    tables = ([[cell.strip() for cell in row.cells] for row in rows_of(text, mark)] for mark in SEPARATORS)
    rows = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    if len(rows) == 1:
        return rows[0]
    top = next((at for at, row in enumerate(rows) if named(row, _NAME_COLUMNS)), None)
    if top is None and any(any(row[1:]) for row in rows):
        raise DhdError(f"{path}: has several columns. Put the header name above that of the class names.")
    header, body = (["name"], rows) if top is None else (rows[top], rows[top + 1 :])

    def column(wanted: tuple[str, ...]) -> list[str]:
        return [row[at] if at < len(row) else "" for at in named(header, wanted)[:1] for row in body]

    names, indices, descriptions = map(column, (_NAME_COLUMNS, _INDEX_COLUMNS, ("description",)))
    if indices and all(map(str.isdecimal, indices)):
        places = list(map(int, indices))
        names = _by_index(zip(places, names, strict=True))
        descriptions = descriptions and _by_index(zip(places, descriptions, strict=True))
    return dict(zip(names, descriptions, strict=True)) if descriptions and len(set(names)) == len(names) else names
