"""Which of a table's columns hold boxes, and in what form."""

import json
import re
import warnings
from contextlib import suppress
from typing import NamedTuple

from dhd.data.images.parts import Region
from dhd.data.images.places import Place
from dhd.data.tables.cells import as_number, from_text
from dhd.data.tables.names import named
from dhd.errors import DhdError

_PREFIXES = "", "bbox", "box", "bb", "roi", "boundingbox"
_CORNERS = "xmin ymin", "x1 y1", "left top", "minx miny", "xtl ytl"
_CENTRES = "cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey"
_SIZES = "w h", "width height"
# Two corners come first, since a width and a height beside them are the image's. Plain x and y tell no form.
_FORMS = [
    *(("xyxy", one) for one in ("xmin ymin xmax ymax", "x0 y0 x1 y1", "x1 y1 x2 y2", "left top right bottom")),
    *(("xyxy", one) for one in ("minx miny maxx maxy", "xtl ytl xbr ybr")),
    *(("cxcywh", f"{centre} {size}") for centre in _CENTRES for size in _SIZES),
    *(("xywh", f"{corner} {size}") for corner in _CORNERS for size in _SIZES),
    *((None, f"x y {size}") for size in _SIZES),
]
# Beside one of these columns they are the points of an outline, or classes that are letters.
_PART_OF_A_SERIES = {"x0 y0 x1 y1": "x2", "x1 y1 x2 y2": "x0 x3", "x y w h": "v"}
_ALL_IN_ONE = "xyxy", "xywh", "bbox", "box", "boundingbox", "bboxes", "boxes"
_NUMBER = re.compile(r"-?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_TICK = re.compile(r"([01](\.0+)?|true|false)?", re.IGNORECASE)
# A detector's relative boxes overshoot the image a little.
_MOST_RELATIVE = 1.5
_CHOICE = "Say which with --boxes xyxy, xywh or cxcywh, or read whole images with --boxes none."


class BoxColumns(NamedTuple):
    """Four columns, or one with four numbers, and the `form` if their names tell it."""

    positions: list[int]
    form: str | None


def box_columns(header: list[str]) -> BoxColumns | None:
    """Those with usual names."""
    for form, names in _FORMS:
        for prefix in _PREFIXES:
            others = [prefix + name for name in _PART_OF_A_SERIES.get(names, "").split()]
            if all(found := [named(header, [prefix + name]) for name in names.split()]) and not named(header, others):
                return BoxColumns([first for first, *_ in found], form)
    told = (
        BoxColumns(at[:1], name if name.startswith("xy") else None)
        for name in _ALL_IN_ONE
        if (at := named(header, [name]))
    )
    return next(told, None)


def regions(path: Place, rows: dict[str, list[str]], form: str | None, chosen: str | None) -> dict[str, Region]:
    """The box of each row that has one. `rows` has the cells of the box columns, by where they are."""
    if not (is_split := any(len(cells) > 1 for cells in rows.values())):
        unpacked = {where: _unpacked(cells[0]) for where, cells in rows.items()}
        rows = {where: cells for where, (cells, _) in unpacked.items()}
        form = next((told for _, told in unpacked.values() if told), form)
        # A column called box may as well hold the number of a carton.
        if not any(len(cells) >= 4 for cells in rows.values()):
            return {}
    elif all(_TICK.fullmatch(cell.strip()) for cells in rows.values() for cell in cells):
        return {}  # Classes may be called left, top, right and bottom.
    _refuse_thousands(path, [cell.strip() for cells in rows.values() for cell in cells if cell.strip()])
    boxes = {where: _numbers(path, where, cells) for where, cells in rows.items() if any(map(from_text, cells))}
    numbers = [number for box in boxes.values() for number in box]
    relative = max(numbers, default=0) <= _MOST_RELATIVE and not all(map(float.is_integer, numbers))
    if boxes and not (form := told_form(path, form, chosen) or ("xywh" if is_split and not relative else None)):
        where, box = next(iter(boxes.items()))
        raise DhdError(
            f"{path}, {where}: the box {box} could be two corners, or a corner or a centre and a size. {_CHOICE}"
        )
    return {where: Region.of(str(form), box, relative) for where, box in boxes.items()}


def told_form(path: Place, own: str | None, chosen: str | None) -> str | None:
    """A file's `own` form comes first, since one flag serves all of a command's data."""
    if own and chosen not in (None, own):
        warnings.warn(f"{path}: its boxes are read as {own}, as it says itself, and not as {chosen}.", stacklevel=1)
    return own or chosen


def _unpacked(cell: str) -> tuple[list[str], str | None]:
    """The numbers in one cell. A record has them in any order, and its keys may tell their form."""
    with suppress(ValueError, RecursionError):
        record = json.loads(cell) if cell.startswith("{") else {}
        if (found := box_columns(list(record))) and len(found.positions) == 4:
            return [str([*record.values()][at]) for at in found.positions], found.form
    return _NUMBER.findall(cell), None


def _refuse_thousands(path: Place, cells: list[str]) -> None:
    """Among whole numbers under 1000, a spreadsheet's 1,200 is hardly 1.2."""
    others = [cell for cell in cells if not re.fullmatch(r"-?\d{1,3}", cell)]
    if 0 < len(others) < len(cells) and all(re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell) for cell in others):
        raise DhdError(f"{path}: {others[0]} could be thousands or a fraction. Save the boxes as plain whole numbers.")


def _numbers(path: Place, where: str, cells: list[str]) -> list[float]:
    try:
        if len(numbers := list(map(as_number, cells))) == 4 and all(abs(number) < 2**31 for number in numbers):
            return numbers
    except ValueError:
        pass
    raise DhdError(
        f"{path}, {where}: a box is four numbers, not {', '.join(map(repr, cells[:8]))}. Give each box a row, or read "
        "whole images with --boxes none."
    )
