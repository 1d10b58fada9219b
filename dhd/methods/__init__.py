"""The adaptation methods, by name."""

from dhd.errors import DhdError, did_you_mean
from dhd.methods.base import Adaptation
from dhd.methods.double_head import DoubleHead
from dhd.methods.double_head_paper import DoubleHeadPaper

METHODS: dict[str, type[Adaptation]] = {"double-head": DoubleHead, "double-head-paper": DoubleHeadPaper}


def method_named(name: str) -> type[Adaptation]:
    """Look a method up, or say which there are."""
    if name not in METHODS:
        hint = did_you_mean(name, METHODS)
        raise DhdError(f"There is no method {name!r}.{hint} The methods are {', '.join(METHODS)}.")
    return METHODS[name]
