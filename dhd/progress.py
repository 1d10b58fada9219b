"""Progress bars on standard error. They show only on a terminal or in a notebook."""

import os
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as rich_track

Item = TypeVar("Item")


def track(items: Iterable[Item], description: str) -> Iterator[Item]:
    """Yield `items` under a progress bar that goes away when they end."""
    console = Console(stderr=True)
    watched = (console.is_terminal or console.is_jupyter) and os.environ.get("LOCAL_RANK", "0") == "0"
    yield from rich_track(items, description, console=console, transient=True, disable=not watched)
