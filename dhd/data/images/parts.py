"""The names of a file's parts: a video's frame, a shard's row, and a box in any image.

They follow a #, as in W3C's media fragments: `clip.mp4#t=1.200`, `0.tar#cat.png`, `a.jpg#xywh=10,20,64,48`.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from dhd.data.images.formats import SHARD_SUFFIXES, VIDEO_SUFFIXES

_NUMBER = r"(-?\d+(?:\.\d+)?)"
_REGION = re.compile(rf"#xywh=(percent:)?{_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\Z")
_INNER = re.compile(
    r"(.*?(?:(?:{})(?=#t=(?:[\d.]+|end)\Z)|(?:{})))#".format(
        *("|".join(map(re.escape, one)) for one in (VIDEO_SUFFIXES, SHARD_SUFFIXES))
    ),
    re.IGNORECASE | re.DOTALL,
)


class Region(NamedTuple):
    """A box's edges, in pixels or, if it is `relative`, as shares of the image's width and height."""

    xmin: float
    ymin: float
    xmax: float
    ymax: float
    relative: bool = False

    @classmethod
    def of(cls, form: str, numbers: Sequence[float], relative: bool = False) -> "Region":
        """From four numbers in the form "xyxy", "xywh" or "cxcywh"."""
        x, y, width, height = numbers
        if form == "cxcywh":
            x, y = x - width / 2, y - height / 2
        return cls(x, y, width, height, relative) if form == "xyxy" else cls(x, y, x + width, y + height, relative)

    def __str__(self) -> str:
        """What follows its image's name."""
        x, y, right, bottom = (100 * edge if self.relative else round(edge) for edge in self[:4])
        form = ".7f" if self.relative else "d"
        return f"#xywh={'percent:' * self.relative}" + ",".join(
            format(one, form) for one in (x, y, right - x, bottom - y)
        )


class Parts(NamedTuple):
    """The `file` that a name speaks of, the name of the `image` in it, and any `region` of that."""

    file: str
    image: str
    region: Region | None


def parts_of(name: str) -> Parts:
    """A plain file's name is its image's too."""
    if "#" not in name:
        return Parts(name, name, None)
    region = None
    if found := _REGION.search(name):
        numbers = [float(number) / (100 if found[1] else 1) for number in found.groups()[1:]]
        name, region = name[: found.start()], Region.of("xywh", numbers, bool(found[1]))
    return Parts(inner[1] if (inner := _INNER.match(name)) else name, name, region)
