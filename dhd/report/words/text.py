"""Figures as text, and users' names as text that cannot disturb what is around it."""

import math
import re
from typing import Literal

Tone = Literal["good", "doubtful", "bad", "neutral"]

UNAVAILABLE = "unavailable"

# Control characters, the marks that reverse the text after them, and a file name's bytes that were not UTF-8.
_UNRULY = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST = 48


def figure(value: float | None, form: str = ".1%") -> str:
    """`value` in that format. What cannot be known, whether it is None or NaN, never looks like a number."""
    return UNAVAILABLE if value is None or math.isnan(value) else format(value, form)


def span(interval: tuple[float, float], form: str = ".1%") -> str:
    """An interval's two ends."""
    return " to ".join(figure(end, form) for end in interval)


def counted(count: int, noun: str) -> str:
    """Such as "1 image" or "1,200 images"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def readable(text: str) -> str:
    """`text` with such characters spelt out as Python's escapes. Every script stays as it is."""
    return _UNRULY.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(name: str) -> str:
    """A long name without its middle, since names tend to differ at one end or the other."""
    return name if len(name) <= _LONGEST else f"{name[: _LONGEST // 2 - 1]}…{name[-_LONGEST // 2 :]}"


def site_name(site: str) -> str:
    """What to call a camera or site. The images that belong to none have an empty name."""
    return site or "(none)"


def words(name: str) -> list[str]:
    """`name` in the pieces after which a line may break, since a browser breaks at no underscore or slash."""
    return re.split("(?<=[_/])", name)


def around_commands(sentence: str) -> list[str]:
    """`sentence` in pieces, of which every second one is a command or a flag."""
    return re.split(r"(\bdhd [a-z]{1,12}|--[a-z-]{1,20})", sentence)
