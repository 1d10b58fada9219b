"""The colours that the plots share with their legends, which are HTML."""

from collections.abc import Iterable

INK, MUTED, GRID = "#1c2430", "#5b6675", "#e6e9ee"
RESULT, OTHER_CLASSES, ALARM = "#2563c9", "#c5cbd4", "#c0262d"

# From the result backwards.
_SERIES = (RESULT, "#e39a3b", "#a3acb9", "#2f9e8f", "#a35bb5")
CLASSES = (
    "#2f6fd0", "#f08a24", "#2e9e4f", "#d93a3a", "#8e5fc4", "#8a5a44", "#e673bd", "#39424e", "#b5b021", "#1fb6cc",
)  # fmt: skip


def series_colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each thing compared. The last, which is the result, always has the same."""
    names = list(names)
    return {name: _SERIES[(len(names) - 1 - place) % len(_SERIES)] for place, name in enumerate(names)}


def class_colours(classes: Iterable[int]) -> dict[int, str]:
    """A colour for each class, for as many as can be told apart."""
    return dict(zip(classes, CLASSES, strict=False))
