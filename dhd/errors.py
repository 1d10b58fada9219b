"""The error that stands for a user's mistake."""

import difflib
import math
from collections.abc import Iterable


class DhdError(Exception):
    """Bad input or a failed run. The message names the file and the cause."""


def check_range(name: str, value: float, lowest: float, highest: float = math.inf) -> None:
    """Refuse a number outside its range, and one that is not finite."""
    if not (lowest <= value <= highest and math.isfinite(value)):
        allowed = f"at least {lowest}" if highest == math.inf else f"from {lowest} to {highest}"
        raise DhdError(f"{name} must be {allowed}, not {value}.")


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence with the nearest known name, to end a message with, or nothing if none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
