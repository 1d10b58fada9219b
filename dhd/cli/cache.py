from typing import Annotated

import typer

from dhd.cli.options import Json
from dhd.cli.output import show


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete it. Features are computed again when needed.")] = False,
    as_json: Json = False,
) -> None:
    """Show the feature cache's place and size, or clear it. DHD_CACHE moves it, and DHD_CACHE_LIMIT bounds it."""
    from rich.filesize import decimal

    from dhd.data.cache import cache_bytes, cache_folder, cache_limit, clear_cache

    freed = clear_cache() if clear else 0
    folder, size, limit = cache_folder(), cache_bytes(), cache_limit()
    holds = f"The feature cache in {folder} holds {decimal(size)}, and its limit is {decimal(limit)}."
    text = [*[f"Freed {decimal(freed)}."] * clear, holds]
    show({"path": folder, "bytes": size, "freed_bytes": freed, "limit_bytes": limit}, text, as_json)
