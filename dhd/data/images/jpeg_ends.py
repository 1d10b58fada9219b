"""JPEG files that stop short of their end marker, as some cameras write them."""

import io
import re

from PIL import Image

_END = b"\xff\xd9"
_MORE_THAN_A_BLOCK = 4096
# The header of the scan that completes one component of a progressive file.
_FINAL_SCAN = re.compile(rb"\xff\xda\x00\x08\x01(.)..\x3f[\x00\x10]", re.DOTALL)


def completed(content: bytes) -> Image.Image | None:
    """The image if all its pixels are there, and None otherwise.

    A decoder makes up what is missing, from whatever follows. So two different endings must give the same pixels.
    """
    try:
        first, second = (_ended_with(content, filler) for filler in (b"\x00", b"\xa5"))
    except OSError:
        return None
    lacks_scans = first.info.get("progressive") and len(set(_FINAL_SCAN.findall(content))) < len(first.getbands())
    return None if lacks_scans or first.tobytes() != second.tobytes() else first


def _ended_with(content: bytes, filler: bytes) -> Image.Image:
    # A file that was cut at a restart marker reads on only after the next one.
    padding = (
        b"".join(filler * _MORE_THAN_A_BLOCK + bytes([0xFF, 0xD0 + number]) for number in range(8))
        + filler * _MORE_THAN_A_BLOCK
    )
    image = Image.open(io.BytesIO(content.removesuffix(b"\xff") + padding + _END), formats=["JPEG"])
    image.load()
    return image
