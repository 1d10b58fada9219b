"""`--ray [ADDRESS]`. Typer has no flag whose value may be left out, so a missing one is filled in before parsing."""

import re
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

Ray = Annotated[
    str | None,
    typer.Option(metavar="[ADDRESS]", help="Read the images on Ray: at HOST:PORT, at auto, or else on this machine."),
]
_ADDRESS = re.compile(r"auto|local|ray://.*|[^/\\]+:\d+")


class WithBareRay(TyperGroup):
    """Takes `--ray` that no address follows for `--ray=local`."""

    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        pairs = zip(arguments, [*arguments[1:], ""], strict=False)
        filled = ["--ray=local" if one == "--ray" and not _ADDRESS.fullmatch(after) else one for one, after in pairs]
        return super().parse_args(context, filled)
