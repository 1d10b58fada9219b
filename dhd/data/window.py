"""Which 16-bit values become the 256 grey levels."""

from collections.abc import Sequence


def parse_window(window: str | Sequence[int] | None) -> tuple[int, int] | None:
    """(low, high) from that or from "LOW,HIGH"."""
    if window is None:
        return None
    low, high = map(int, window.split(",") if isinstance(window, str) else window)
    return low, high
