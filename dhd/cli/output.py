"""Printing a command's result, for a person or as JSON."""

import json
import os
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from typing import Any

import typer


def show(value: object, text: Iterable[str], as_json: bool) -> None:
    """Print `value` as JSON, or else the lines of `text`."""
    typer.echo(_as_json(value) if as_json else "\n".join(text))


def _as_json(value: object) -> str:
    """JSON has no NaN or infinity, so a figure that is not defined is null."""
    return json.dumps(json.loads(json.dumps(value, default=_plain), parse_constant=lambda _: None), indent=2)


def _plain(value: Any) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else os.fspath(value)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Indented columns: the first to the left, and the others to the right."""
    cells = [[str(cell) for cell in row] for row in rows]
    first, *others = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:], others)]).rstrip() for row in cells]


def percent(share: float | None) -> str:
    """A share from 0 to 1, or a dash where there is none."""
    return "-" if share is None else f"{share:.1%}"


def saved(path: os.PathLike[str], info: dict[str, Any]) -> str:
    """Say that a model was written, and how many images travel with it."""
    return f"Saved {path}. It holds {info['images'] or 'no'} images."


def say_provider(classifier: object) -> None:
    """Name ONNX Runtime's provider on standard error. A `.dhd` model has none."""
    if provider := getattr(classifier, "provider", None):
        typer.echo(f"ONNX Runtime ran on {provider}.", err=True)
