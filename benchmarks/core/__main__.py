"""The real shifts, each with its own pair left out of all tuning: python -m benchmarks.core DATA [STUDY]..."""

from pathlib import Path
from typing import Annotated

import typer

from benchmarks import results
from benchmarks.core.choosing import choose
from benchmarks.core.runs import STUDIES, run_study


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds shifts/, office31/ and digits/.")],
    studies: Annotated[list[str] | None, typer.Argument(help=f"opinion, or any of {', '.join(STUDIES)}.")] = None,
    seeds: Annotated[int, typer.Option(help="Seeds 0 to N - 1.")] = 3,
    precision: Annotated[
        str, typer.Option(help="bf16 for the steps in which a checkpoint's backbone learns.")
    ] = "auto",
    work: Annotated[Path, typer.Option(help="Finished runs stay here, so that a stopped study goes on.")] = Path(
        "build"
    ),
) -> None:
    """`opinion` chooses the constants from stored embeddings. The others run the whole product with those."""
    for name in studies or ["opinion"]:
        figures = choose(data, seeds) if name == "opinion" else run_study(name, data, seeds, precision, work)
        flags = f" --seeds {seeds}" * (seeds != 3) + f" --precision {precision}" * (precision != "auto")
        results.keep(name, f"python -m benchmarks.core DATA {name}{flags}", {"seeds": seeds, **figures})


if __name__ == "__main__":
    typer.run(main)
