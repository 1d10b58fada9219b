"""Make the accuracy tables: python -m benchmarks.accuracy DATA RESULTS

Finished runs are kept in RESULTS, so a stopped benchmark goes on, and several processes can share one.
After a change to the code, start from an empty one.
"""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock, Timeout

from benchmarks.accuracy.measure import measure
from benchmarks.accuracy.studies import runs
from benchmarks.accuracy.tables import tables
from dhd.files import replacing


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds digits/, office31/ and shifts/.")],
    results: Annotated[Path, typer.Argument(help="A folder for the source models and the finished runs.")],
    seeds: Annotated[int, typer.Option(help="Seeds 0 to N - 1.")] = 3,
    only: Annotated[str, typer.Option(help="Run only the runs whose name matches this pattern.")] = "",
) -> None:
    """Run what is missing, and print the tables as Markdown."""
    results.mkdir(parents=True, exist_ok=True)
    wanted = [run for seed in range(seeds) for run in runs(seed) if re.search(only, run.name)]
    # A sequence starts from the result of another run.
    for run in sorted(wanted, key=lambda run: run.study == "sequence"):
        path = results / f"{run.name}.json"
        try:
            with FileLock(path.with_suffix(".lock"), blocking=False):
                if not path.exists():
                    typer.echo(run.name, err=True)
                    record = measure(run, data, results)
                    with replacing(path) as draft:
                        draft.write_text(json.dumps(record))
        except Timeout:
            continue
    typer.echo("\n".join(tables([json.loads(path.read_text()) for path in sorted(results.glob("*.json"))])))


typer.run(main)
