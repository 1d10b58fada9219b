"""Progress bars on standard error. They show only on a terminal or in a notebook."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    """Yield `items` under a progress bar that goes away when they end."""
    watched = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not watched or os.environ.get("LOCAL_RANK", "0") != "0":
        yield from items
        return
    # Imported late, since it would be a twentieth of a scripted `dhd predict` on one image.
    from rich.console import Console
    from rich.progress import track as rich_track

    yield from rich_track(items, description, console=Console(stderr=True), transient=True)
