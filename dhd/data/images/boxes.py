"""A region of an image."""

from typing import NamedTuple


class Box(NamedTuple):
    """Its edges, in pixels from the top left corner of the upright image. The second two are just outside it."""

    xmin: int
    ymin: int
    xmax: int
    ymax: int
