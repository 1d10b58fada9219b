"""Colour files with 16 bits a channel, of which Pillow keeps only the high bytes.

Told that the file has the other byte order, it keeps the low bytes, so two readings give all the bits.
"""

import re
import sys
from typing import Any

from PIL import Image, ImageFile

# Pillow's names for the layout in the file: big-endian, little-endian or native.
_DEEP_LAYOUT = re.compile(r"(RGB|RGBA|RGBX|LA|RGBa|CMYK);16([BLN])")
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_TIFF_BITS, _TIFF_PLANES = 258, 284


def has_deep_colour(image: ImageFile.ImageFile, windowed: bool) -> bool:
    """Whether a file that is not yet decoded is 16-bit RGB or RGBA. Raises `ValueError` if it would be misread."""
    tags = getattr(image, "tag_v2", {})
    if tags.get(_TIFF_PLANES) == 2 and len(image.getbands()) > 1 and 16 in tags.get(_TIFF_BITS, ()):
        raise ValueError("it has 16-bit colour in separate planes. Save it with interleaved channels")
    layout = _DEEP_LAYOUT.fullmatch(_arguments(image.tile[0])[0]) if image.format in ("PNG", "TIFF") else None
    readable = bool(layout and layout[1] in ("RGB", "RGBA", "RGBX"))
    if layout and windowed and not readable:
        raise ValueError("a window applies only to grey, RGB and RGBA. Save it as one of those")
    return readable


def stretched_from(image: Image.Image) -> int | None:
    """The stated top value of a deep PGM or PPM file that is not yet decoded, which Pillow stretches to its own."""
    tiles = getattr(image, "tile", None)
    if image.format != "PPM" or not tiles or tiles[0].codec_name == "raw" or image.mode == "1":
        return None
    top = tiles[0].args[-1]
    if top > 255 and image.mode != "I":
        raise ValueError("a window does not apply to a colour PPM. Save it as PNG or TIFF")
    return top if top > 255 else None


def low_bytes(image: ImageFile.ImageFile) -> ImageFile.ImageFile:
    """Change `image`, which has deep colour, so that it decodes to its low bytes."""
    image.tile = [tile._replace(args=_in_other_order(*_arguments(tile))) for tile in image.tile]
    return image


def _arguments(tile: Any) -> tuple[Any, ...]:
    return (tile.args,) if isinstance(tile.args, str) else tile.args


def _in_other_order(layout: str, *others: Any) -> tuple[Any, ...]:
    return layout[:-1] + _OTHER_ORDER[layout[-1]], *others
