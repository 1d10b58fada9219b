"""Names and labels as the cells of a table, such that they read back the same."""

import re
from decimal import Decimal

# A plain negative number, such as the class -1, is no formula.
_FORMULA = re.compile(r"(?!-\d+\Z)[=+\-@]")
_FLOAT = re.compile(r"-?\d+([.,]0+|([.,]\d+)?[eE]\+\d\d)")
_NOT_IN_UTF8_TEXT = r"[\x00\ud800-\udfff]"
_ESCAPE = re.compile(r"\\u(0000|005c|d[89a-f][0-9a-f]{2})")
_TO_ESCAPE = re.compile(rf"{_NOT_IN_UTF8_TEXT}|(?={_ESCAPE.pattern})\\")
_FRAGILE = re.compile(rf"\A\s|\s\Z|[\r\n]|{_NOT_IN_UTF8_TEXT}")


def as_text(text: str) -> str:
    """The cell for `text`. A leading apostrophe guards one that a spreadsheet would run, or a reader would change.

    Behind it, a byte of a file name that is not UTF-8 is written as Python writes it, such as `\\udce9`.
    """
    return "'" + _TO_ESCAPE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) if _needs_guard(text) else text


def from_text(cell: str) -> str:
    """Undo `as_text`. A cell that it did not guard loses the spaces around it."""
    return _unguarded(cell) if is_guarded(cell) else cell.strip()


def is_guarded(cell: str) -> bool:
    """Whether the cell's leading apostrophe is a guard, and not part of a name."""
    return cell.startswith("'") and _needs_guard(_unguarded(cell))


def as_number(cell: str) -> float:
    """With a decimal point or comma, or as a percentage. Raises `ValueError` for any other."""
    text = from_text(cell).replace(",", ".")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def as_whole_numbers(cells: list[str]) -> list[str]:
    """A column of 1.0, 2.0 or 1E+00, 2E+00 as the integers that it holds. Any other stays as it is."""
    filled = {cell for cell in cells if cell.strip()}
    if not all(_FLOAT.fullmatch(cell.strip()) for cell in filled):
        return cells
    numbers = {cell: Decimal(cell.replace(",", ".")) for cell in filled}
    if any(number != int(number) for number in numbers.values()):
        return cells
    return [str(int(numbers[cell])) if cell in numbers else cell for cell in cells]


def _unguarded(cell: str) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), cell[1:])


def _needs_guard(text: str) -> bool:
    # Text that would pass for a guarded cell needs a guard of its own.
    bare = text.lstrip("'")
    looks_escaped = bare != text and _ESCAPE.search(bare)
    return bool(_FORMULA.match(bare) or _FLOAT.fullmatch(bare) or _FRAGILE.search(bare) or looks_escaped)
