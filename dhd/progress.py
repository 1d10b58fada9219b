"""Progress on standard error: a bar on a terminal or in a notebook, and elsewhere a line now and then."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from operator import length_hint
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

# In seconds. Short work leaves nothing in a log.
_FIRST_LINE, _BETWEEN_LINES = 10, 30
_SILENT = ContextVar("silent", default=False)


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    """Yield `items`, and show how many are done."""
    if _SILENT.get() or not sys.stderr or os.environ.get("LOCAL_RANK", "0") != "0":
        yield from items
    elif sys.stderr.isatty() or "ipykernel" in sys.modules:
        # Imported late, since it would be a twentieth of a scripted `dhd predict` on one image.
        from rich.console import Console
        from rich.progress import track as rich_track

        yield from rich_track(items, description, console=Console(stderr=True), transient=True)
    else:
        yield from _logged(items, description)


@contextmanager
def silenced() -> Iterator[None]:
    """For one step of some work whose progress is being shown already."""
    token = _SILENT.set(True)
    try:
        yield
    finally:
        _SILENT.reset(token)


def _logged(items: Iterable[Item], description: str) -> Iterator[Item]:
    total, started, due = length_hint(items), monotonic(), float(_FIRST_LINE)
    for done, item in enumerate(items):
        if (spent := monotonic() - started) >= due and done:
            left = timedelta(seconds=round(spent * (total - done) / done))
            state = f"{done / total:.0%}, about {left} left" if total > done else f"{done:,} done"
            print(f"{description}: {state}", file=sys.stderr, flush=True)
            due = spent + _BETWEEN_LINES
        yield item
