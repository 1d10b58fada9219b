from collections.abc import Iterator
from textwrap import fill
from typing import Annotated, Any

import typer

from dhd.cli.options import Json, Plugins, import_plugins
from dhd.cli.output import show, table

_WIDTH = 100


def methods(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Show this one's settings in full.")] = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """List the methods, what each needs, and its settings."""
    from dhd.methods.catalogue import describe_methods

    import_plugins(plugins)
    entries = describe_methods(name)
    show(entries, [line for entry in entries for line in _text(entry, in_full=name is not None)], as_json)


def _text(entry: dict[str, Any], in_full: bool) -> Iterator[str]:
    yield f"{entry['name']} ({', '.join(entry['verbs'])})"
    yield _indented(entry["summary"])
    yield _indented(f"Needs: {'; '.join(entry['needs']) or 'the target alone'}.")
    if not in_full:
        yield _indented(f"Settings: {', '.join(entry['settings'])}.")
        return
    yield from map(_indented, entry["notes"])
    rows = [
        (_with_verb(name, entry), one["type"], *map(_as_typed, one["defaults"].values()))
        for name, one in entry["settings"].items()
    ]
    yield from table([("setting", "type", *entry["settings"]["lr"]["defaults"]), *rows])


def _with_verb(setting: str, entry: dict[str, Any]) -> str:
    verbs = entry["settings"][setting]["verbs"]
    return setting if verbs == entry["verbs"] else f"{setting} ({verbs[0]} only)"


def _as_typed(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _indented(text: str) -> str:
    return fill(text, _WIDTH, initial_indent="  ", subsequent_indent="    ")
