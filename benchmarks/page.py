"""Write a benchmark's tables into the manual: python -m benchmarks.core.tables | python -m benchmarks.page

A table on a page follows a comment `<!-- benchmark: title -->`. It is replaced by the printed table that has that
title and the same first two headings, less the rows and columns that no run filled.
"""

import re
import sys
from pathlib import Path

import typer

_ROOT = Path(__file__).parents[1]
PAGES = [_ROOT / "README.md", *sorted(_ROOT.glob("docs/*.md"))]
_TABLE = r"((?:\|.*\n)+)"


def filled(page: str, printed: str) -> str:
    """`page` with each of its marked tables that `printed` has anew."""
    tables = {(title, _start(table)): table for title, table in re.findall(rf"### (.*)\n\n{_TABLE}", printed)}

    def replace(marked: re.Match[str]) -> str:
        comment, title, old = marked.groups()
        return comment + (_without_gaps(tables.get((title, _start(old)), "")) or old)

    return re.sub(rf"(<!-- \w+: (.*) -->\n){_TABLE}", replace, page)


def _rows(table: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]


def _start(table: str) -> tuple[str, ...]:
    return tuple(_rows(table)[0][:2])


def _without_gaps(table: str) -> str:
    rows = _rows(table)
    body = [row for row in rows[2:] if any(row[1:])]
    kept = [index for index, column in enumerate(zip(*body, strict=True)) if any(column)]
    return "".join(f"| {' | '.join(row[index] for index in kept)} |\n" for row in [*rows[:2], *body] if body)


def main() -> None:
    """Read tables on standard input, print them, and write those that a page has into it."""
    printed = sys.stdin.read()
    typer.echo(printed)
    for page in PAGES:
        page.write_text(filled(page.read_text(encoding="utf-8"), printed), encoding="utf-8")


if __name__ == "__main__":
    typer.run(main)
