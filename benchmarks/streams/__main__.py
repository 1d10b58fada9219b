"""Make the tables of docs/benchmarks.md: python -m benchmarks.streams DATA RESULTS

Finished runs are kept in RESULTS/streams, so a stopped benchmark goes on. After a change to the code, delete that.
"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.streams.measure import measure
from benchmarks.streams.studies import STUDIES
from benchmarks.streams.tables import tables
from dhd.files import replacing


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds digits/ and office31/.")],
    results: Annotated[Path, typer.Argument(help="A folder for the source models and the finished runs.")],
    seeds: Annotated[int, typer.Option(min=1, help="Seeds 0 to N - 1.")] = 3,
    only: Annotated[str, typer.Option(help="Run only where `study/run` matches this pattern.")] = "",
) -> None:
    """Run what is missing, and print the tables as Markdown."""
    folder = results / "streams"
    folder.mkdir(parents=True, exist_ok=True)
    for study in STUDIES:
        for run in (run for _, runs in study(seeds) for run in runs):
            name, path = f"{study.__name__}/{run.name}", folder / f"{run.name}.json"
            if re.search(only, name) and not path.exists():
                typer.echo(name, err=True)
                record = measure(run, data, results)
                with replacing(path) as draft:
                    draft.write_text(json.dumps(record))
    records = {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}
    typer.echo("\n".join(tables(records, seeds)))


typer.run(main)
