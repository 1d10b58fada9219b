"""Reproduce Shen et al. (AISTATS 2024): python -m benchmarks.reproduction DATA RESULTS [STUDY]...

Finished runs are kept in RESULTS, so a stopped benchmark goes on, and several processes can share one.
After a change to the code, start from an empty one.
"""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.reproduction.domains import places
from benchmarks.reproduction.kept import complete, recall
from benchmarks.reproduction.measure import Bench
from benchmarks.reproduction.plots import plot
from benchmarks.reproduction.presets import PRESETS
from benchmarks.reproduction.studies import STUDIES
from benchmarks.reproduction.tables import Results, tables


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds any of digits/, office31/ and office_home/.")],
    results: Annotated[Path, typer.Argument(help="A folder for the source models, the finished runs and the plots.")],
    studies: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(STUDIES)}. Default: all but *-digits.")
    ] = None,
    preset: Annotated[str, typer.Option(help=f"One of {', '.join(PRESETS)}.")] = "defaults",
    seeds: Annotated[int, typer.Option(min=1, help="Seeds 0 to N - 1.")] = 3,
    steps: Annotated[int | None, typer.Option(min=1, help="Of every adaptation. The paper gives no number.")] = None,
    only: Annotated[str, typer.Option(help="Run only the runs whose name matches this pattern.")] = "",
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Run what is missing of the tasks whose data is there, print the tables as Markdown, and draw the plots."""
    names = studies or [name for name in STUDIES if not name.endswith("-digits")]
    for given, known in (names, STUDIES), ([preset], PRESETS):
        if unknown := [name for name in given if name not in known]:
            raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(known)}.")
    protocol = PRESETS[preset]
    if steps:
        protocol = replace(protocol, settings={**protocol.settings, "steps": steps})
    bench = Bench(data, results, protocol, device)
    runs = [run for name in names for run in STUDIES[name].runs(seeds)]
    absent = {path for run in runs for path in places(data, run.task) if not path.exists()}
    for path in sorted(absent):
        typer.echo(f"{path} does not exist, so its tasks are left out.", err=True)
    runs = [run for run in runs if absent.isdisjoint(places(data, run.task))]
    if not runs:
        raise typer.BadParameter(f"{data} has the data of none of these studies.")
    for run in sorted(runs, key=lambda run: (run.seed, run.figure, run.task)):
        if re.search(only, run.name) and not recall(bench, run):
            typer.echo(run.name, err=True)
            complete(bench, run)
    for name in names:
        finished = Results(STUDIES[name], seeds, partial(recall, bench))
        if finished.tasks:
            typer.echo("\n".join(tables(finished, bench.preset.caption)))
            if not (finished.study.published or finished.study.figure == "discrepancy"):
                plot(finished, bench.preset.caption, results / f"reproduction-{preset}" / f"{name}.png")


if __name__ == "__main__":
    typer.run(main)
