"""The two papers' experiments: python -m benchmarks.papers DATA STUDY..."""

import json
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock

from benchmarks import results
from benchmarks.papers.bench import Bench, Figures, Run, fingerprint
from benchmarks.papers.domains import places, title
from benchmarks.papers.studies import STUDIES, Study
from dhd.files import replacing


def finished(bench: Bench, study: Study, run: Run) -> Figures:
    """The run's figures and commit. It is measured once, for all the studies and processes that need it."""
    path = bench.work / f"{run.protocol.name} {run.recipe.method} {fingerprint(study.measure.__name__, run)}.json"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            figures = {**study.measure(bench, run), "commit": results.commit()}
            with replacing(path) as draft:
                draft.write_text(json.dumps(figures))
    return json.loads(path.read_text())


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds any of digits/, office31/ and office_home/.")],
    studies: Annotated[list[str], typer.Argument(help=f"Any of {', '.join(STUDIES)}.")],
    seeds: Annotated[int, typer.Option(min=1, help="Seeds 0 to N - 1.")] = 1,
    work: Annotated[
        Path, typer.Option(help="Finished runs stay here, so that a stopped study goes on. Empty it after a change.")
    ] = Path("build/papers"),
    device: Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")] = "auto",
) -> None:
    """Run the tasks whose data is there, print each run, and keep each study in benchmarks/results."""
    if unknown := [name for name in studies if name not in STUDIES]:
        raise typer.BadParameter(f"{unknown[0]!r} is none of {', '.join(STUDIES)}.")
    work.mkdir(parents=True, exist_ok=True)
    for name in studies:
        study, runs, commits = STUDIES[name], [], set()
        for row, run in study.runs(seeds):
            if all(path.exists() for path in places(data, run.task)):
                figures = finished(Bench(data, work, device), study, run)
                commits.add(figures.pop("commit"))
                runs.append({"row": row, "task": title(run.task), "seed": run.seed, **figures})
                typer.echo(f"{name}: {json.dumps(runs[-1], ensure_ascii=False)}")
        if not runs:
            raise typer.BadParameter(f"{data} has the data of none of the tasks of {name}.")
        command = f"python -m benchmarks.papers DATA {name} --seeds {seeds}"
        results.keep(f"papers-{name}", command, {"commit": " ".join(sorted(commits)), "seeds": seeds, "runs": runs})


if __name__ == "__main__":
    typer.run(main)
