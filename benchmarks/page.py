"""Write every table of the manual from the stored results: python -m benchmarks.page

A table on a page follows a comment `<!-- benchmark: title -->`. It is `TABLES[title]` of that benchmark's module
`tables`, or of the benchmark itself if that is one file: a function that gives the header and then each row.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from pathlib import Path

import typer

Rows = Iterable[Iterable[object]]

_FOLDER = Path(__file__).parent
PAGES = [_FOLDER.parent / "README.md", *sorted(_FOLDER.parent.glob("docs/*.md"))]
MARKED = re.compile(r"(<!-- (\w+): (.*) -->\n)(?:\|.*\n)*")


def tables_of(benchmark: str) -> Mapping[str, Callable[[], Rows]]:
    """By their titles."""
    return import_module(f"benchmarks.{benchmark}" + ".tables" * (_FOLDER / benchmark).is_dir()).TABLES


def markdown(rows: Rows) -> str:
    """The first row is the header."""
    header, *body = (list(map(str, row)) for row in rows)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))


def filled(page: str) -> str:
    """`page` with each of its marked tables made anew."""
    return MARKED.sub(lambda marked: marked[1] + markdown(tables_of(marked[2])[marked[3]]()), page)


def main() -> None:
    """Write every marked table, and name the pages that changed."""
    for page in PAGES:
        text = page.read_text("utf-8")
        if (new := filled(text)) != text:
            page.write_text(new, "utf-8")
            typer.echo(page.name)


if __name__ == "__main__":
    typer.run(main)
