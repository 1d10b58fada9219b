from typing import Annotated

import typer

from dhd.cli.options import Json
from dhd.cli.output import show


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete it. Features are computed again when needed.")] = False,
    as_json: Json = False,
) -> None:
    """Show the feature cache's place and size, or clear it. DHD_CACHE moves it."""
    from rich.filesize import decimal

    from dhd.data.cache import cache_bytes, cache_folder, clear_cache

    freed = clear_cache() if clear else 0
    folder, size = cache_folder(), cache_bytes()
    text = [*[f"Freed {decimal(freed)}."] * clear, f"The feature cache in {folder} holds {decimal(size)}."]
    show({"path": folder, "bytes": size, "freed_bytes": freed}, text, as_json)
