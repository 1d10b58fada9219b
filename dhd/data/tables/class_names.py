"""The names of a classifier's outputs, as users give them and as checkpoints hold them."""

import ast
import csv
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import yaml

from dhd.data.images.places import Place
from dhd.data.tables.csv_files import SEPARATORS, TABLE_SUFFIXES, rows_of
from dhd.data.tables.listings import read_text
from dhd.data.tables.names import LABEL_NAMES, named
from dhd.errors import DhdError

ClassNames = str | PathLike[str] | Iterable[str | int] | Mapping[Any, Any]
# Names, or each name with its description.
_Entries = list[str] | dict[str, str]

_IN_A_CHECKPOINT = ("classes", "class_names", "label_names", "class_to_idx", "idx_to_class", "id2label", "label2id")
_IN_A_FILE = (*_IN_A_CHECKPOINT, "names", "labels", "categories")
# This loader leaves all as text, so a class may be called `no`.
_read_yaml = partial(yaml.load, Loader=yaml.BaseLoader)
_PARSERS: dict[str, Callable[[str], Any]] = {".json": json.loads, ".yaml": _read_yaml, ".yml": _read_yaml}
_FILE_SUFFIXES = (".txt", ".names", *_PARSERS, *TABLE_SUFFIXES)
_NAME_COLUMNS = ("classname", "labelname", "name", "classes", *LABEL_NAMES)
_INDEX_COLUMNS = ("index", "idx", "id", "classid", "labelid", "classindex")
_BEFORE_A_DESCRIPTION = re.compile(r"\s*[:=\t]\s*")
_WORDNET_ID = re.compile(r"\An\d{8}(\s+|\Z)")
_NUMBERED = r"(?P<index>\d+)[.)]?[\s:,]+(?P<name>.+)", r"(?P<name>.+?)[\s:,=]+(?P<index>\d+)"
_SYNTAX = re.compile(r"""\A(\[|[-#] |(['"]).*\2\Z)|[{}]|[:=]\s*[\[(]|[:,]\Z""")
_FORMS = 'Give one name a line, or a JSON list such as ["glass", "metal"].'


def parse_classes(given: ClassNames, described: bool = False) -> dict[str, str]:
    """Each name, in the order of the outputs, with its description or an empty one.

    They come as `A,B,C`, a file, a list, or a mapping between names and indices. If they may be `described`, a
    mapping can give descriptions too, and so can the form `name: description`.
    """
    if not isinstance(given, str | PathLike):
        entries = _of_value(given, described)
    elif Path(given).suffix.lower() in _FILE_SUFFIXES or "," not in str(given):
        entries = _of_file(Path(given), described)
    else:
        entries = _plain([name.strip() for name in next(csv.reader([str(given)], skipinitialspace=True))])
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


def classes_in(path: Place) -> list[str]:
    """The names in a file, in the order of their indices."""
    return list(_of_file(path, False))


def classes_among(notes: Mapping[str, Any]) -> list[str] | None:
    """The names that were saved beside some weights, if any."""
    return next((list(_of_value(note, True)) for note in _under(notes, _IN_A_CHECKPOINT) if _are_names(note)), None)


def made_unique(names: Iterable[str]) -> list[str]:
    """A repeated name gains its index. ImageNet has the crane that flies and the one that lifts."""
    names = [unicodedata.normalize("NFC", str(name)) for name in names]
    counts = Counter(names)
    return [f"{name} ({index})" if counts[name] > 1 else name for index, name in enumerate(names)]


def _under(mapping: Mapping[Any, Any], keys: Sequence[str]) -> list[Any]:
    values = list(mapping.values())
    return [values[place] for place in named(list(map(str, mapping)), keys)]


def _are_names(note: object) -> bool:
    parts = [*note, *note.values()] if isinstance(note, Mapping) else note
    return isinstance(parts, list | tuple) and bool(parts) and all(isinstance(part, str | int) for part in parts)


def _of_value(given: Iterable[Any], described: bool) -> _Entries:
    if isinstance(given, set | frozenset):
        raise DhdError("classes name the outputs in order, and a set has none. Pass a list.")
    if not isinstance(given, Mapping):
        if (given := list(given)) and all(isinstance(record, Mapping) for record in given):
            header = list(given[0])
            return _of_columns(header, [[str(record.get(key, "")) for key in header] for record in given])
        return list(map(_name, given))
    if inner := [value for value in _under(given, _IN_A_FILE) if isinstance(value, list | tuple | Mapping)]:
        return _of_value(inner[0], described)
    keys_count, values_count = (all(str(index).isdecimal() for index in side) for side in (given, given.values()))
    # Names can be digits too. Then the indices are those that are not text, or else the keys.
    if values_count and not (keys_count and all(isinstance(index, str) for index in given.values())):
        return _by_index(given.values(), map(_name, given))
    if keys_count:
        return made_unique(_by_index(given, map(_name, given.values())))
    if not described:
        raise DhdError(f"The classes have entries such as {next(iter(given))!r}, with no index of an output. {_FORMS}")
    return {str(name): _name(description or "") for name, description in given.items()}


def _name(entry: object) -> str:
    """One text, which may have a WordNet id beside it."""
    if not isinstance(entry, list | tuple | Mapping):
        return str(entry)
    if isinstance(entry, Mapping) or len(rest := [part for part in entry if not _WORDNET_ID.fullmatch(str(part))]) != 1:
        raise DhdError(f"{str(entry)[:60]} is not the name of one class. {_FORMS}")
    return _name(rest[0])


def _plain(names: list[str]) -> list[str]:
    if odd := next(filter(_SYNTAX.search, names), None):
        raise DhdError(f"{odd[:60]!r} looks like code, and not like the name of a class. {_FORMS}")
    return names


def _by_index(indices: Iterable[Any], names: Iterable[str]) -> list[str]:
    ordered = sorted(zip(map(int, indices), names, strict=True))
    if [index for index, _ in ordered] != list(range(len(ordered))):
        raise DhdError(f"The classes' indices must count the outputs from 0 to {len(ordered) - 1}, each once.")
    return [name for _, name in ordered]


def _of_file(path: Place, described: bool) -> _Entries:
    if not path.is_file():
        raise DhdError(f"{path}: is neither a file of class names nor a list such as glass,metal.")
    text, suffix = read_text(path), path.suffix.lower()
    try:
        if suffix in TABLE_SUFFIXES:
            return _of_table(text)
        if suffix not in _PARSERS and not text.lstrip().startswith(("[", "{")):
            return _of_lines(_plain([line.strip() for line in text.splitlines() if line.strip()]))
        if not isinstance(value := _PARSERS.get(suffix, ast.literal_eval)(text.strip()), list | dict):
            raise DhdError(f"holds no list of class names. {_FORMS}")
        return _of_value(value, described)
    except DhdError as error:
        raise DhdError(f"{path}: {error}") from None
    except (ValueError, TypeError, SyntaxError, RecursionError, yaml.YAMLError) as error:
        raise DhdError(f"{path}: cannot be read ({' '.join(str(error).split())}). {_FORMS}") from error


def _of_lines(lines: list[str]) -> list[str]:
    """Numbers that count the lines are indices, unless they are all that tells two names apart."""
    if all(map(_WORDNET_ID.match, lines)):
        return made_unique(_WORDNET_ID.sub("", line) or line for line in lines)
    for form in _NUMBERED:
        found = [match for line in lines if (match := re.fullmatch(form, line))]
        indices, names = [int(match["index"]) for match in found], [match["name"] for match in found]
        if len(set(names)) == len(set(indices)) == len(lines) >= max(indices):
            return _by_index(indices, names)
    return lines


def _of_table(text: str) -> _Entries:
    """A column of names under any header, with perhaps one of indices or descriptions. Or one row of names."""
    tables = ([[cell.strip() for cell in row.cells] for row in rows_of(text, mark)] for mark in SEPARATORS)
    rows = max(tables, key=lambda rows: sum(len(row) > 1 for row in rows))
    if len(rows) == 1:
        return _plain(rows[0])
    top = next((at for at, row in enumerate(rows) if named(row, _NAME_COLUMNS)), None)
    if top is None and any(any(row[1:]) for row in rows):
        raise DhdError("has several columns. Put the header name above that of the class names.")
    return _of_columns(["name"], rows) if top is None else _of_columns(rows[top], rows[top + 1 :])


def _of_columns(header: list[str], body: list[list[str]]) -> _Entries:
    def column(wanted: tuple[str, ...]) -> list[str]:
        return [row[at] if at < len(row) else "" for at in named(header, wanted)[:1] for row in body]

    names, indices, descriptions = map(column, (_NAME_COLUMNS, _INDEX_COLUMNS, ("description",)))
    if names and indices and all(map(str.isdecimal, indices)):
        names, descriptions = _by_index(indices, names), descriptions and _by_index(indices, descriptions)
    return dict(zip(names, descriptions, strict=True)) if descriptions and len(set(names)) == len(names) else names
