"""A model's choices for making 8-bit RGB of images that are deeper, or partly transparent."""

from dataclasses import dataclass

from dhd.data.images.window import Window
from dhd.errors import DhdError

WHITE, BLACK, IGNORE = TRANSPARENCIES = ("white", "black", "ignore")


@dataclass(frozen=True)
class Conversion:
    """Deep images are read through `window`, or over their full range without one.

    `transparency` is the ground that shows through, or "ignore" for the colours that are stored behind it.
    """

    window: Window | None = None
    transparency: str = WHITE

    def __post_init__(self) -> None:
        if self.transparency not in TRANSPARENCIES:
            raise DhdError(f"transparency is {WHITE}, {BLACK} or {IGNORE}, not {self.transparency!r}.")


PLAIN = Conversion()
