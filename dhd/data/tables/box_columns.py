"""Which of a table's columns hold boxes, and in what form."""

import re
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
_ALL_IN_ONE = "xyxy", "xywh", "bbox", "box", "boundingbox", "bboxes", "boxes"
_NUMBER = re.compile(r"-?\d+(?:\.\d*)?(?:[eE][-+]?\d+)?")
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
            if all(found := [named(header, [prefix + name]) for name in names.split()]):
                return BoxColumns([first for first, *_ in found], form)
    told = (
        BoxColumns(at[:1], name if name.startswith("xy") else None)
        for name in _ALL_IN_ONE
        if (at := named(header, [name]))
    )
    return next(told, None)


def regions(path: Place, rows: dict[str, list[str]], form: str | None, chosen: str | None) -> dict[str, Region]:
    """The box of each row that has one. `rows` has the cells of the box columns, by where they are."""
    if all(len(cells) == 1 for cells in rows.values()):
        # A column called box may as well hold the number of a carton.
        if not any(len(_NUMBER.findall(cells[0])) >= 4 for cells in rows.values()):
            return {}
        is_split, rows = False, {where: _NUMBER.findall(cells[0]) for where, cells in rows.items()}
    else:
        is_split = True
    _refuse_thousands(path, [cell.strip() for cells in rows.values() for cell in cells if cell.strip()])
    boxes = {where: _numbers(path, where, cells) for where, cells in rows.items() if any(map(from_text, cells))}
    numbers = [number for box in boxes.values() for number in box]
    relative = max(numbers, default=0) <= _MOST_RELATIVE and not all(map(float.is_integer, numbers))
    if boxes and not (form := chosen or form or ("xywh" if is_split and not relative else None)):
        where, box = next(iter(boxes.items()))
        raise DhdError(
            f"{path}, {where}: the box {box} could be two corners, or a corner or a centre and a size. {_CHOICE}"
        )
    return {where: Region.of(str(form), box, relative) for where, box in boxes.items()}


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
