"""Check that no offline method collapses on MNIST to USPS: python -m benchmarks.baselines DATA RESULTS

Each method adapts on USPS's training images without their labels, and its last step is scored on USPS's test set.
"""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import typer
from filelock import FileLock

import dhd
from benchmarks.accuracy.domains import domain
from dhd.methods import METHODS, method_named

FLOOR = 0.6
UNADAPTED = "(unadapted)"


def source_model(data: Path, results: Path, seed: int) -> dhd.Model:
    """MNIST's model of this seed, with the scalar heads. The reproduction keeps the same one under the same name."""
    path = results / f"source_small_mnist_{seed}.dhd"
    with FileLock(path.with_suffix(".lock")):
        model = dhd.load(path) if path.exists() else None
        if model is None or len(model.source.scalar_heads) < 2:
            model = dhd.train(domain(data, "mnist"), backbone="small", seed=seed, source_heads="dann,cdan")
            model.save(path)
    return model


def table(accuracies: Mapping[str, Sequence[float]]) -> Iterator[str]:
    """Markdown rows in percent: the mean and standard deviation over the seeds, and the worst seed."""
    yield "| Method | Accuracy | Worst seed |\n|---|---|---|"
    for name, values in accuracies.items():
        spread = f" ± {100 * statistics.stdev(values):.1f}" if len(values) > 1 else ""
        yield f"| `{name}` | {100 * statistics.mean(values):.1f}{spread} | {100 * min(values):.1f} |"


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds digits/.")],
    results: Annotated[Path, typer.Argument(help="A folder for the source models.")],
    seeds: Annotated[int, typer.Option(min=1, help="Seeds 0 to N - 1.")] = 3,
    steps: Annotated[int, typer.Option(min=1)] = 400,
    methods: Annotated[str, typer.Option(help="Only these, separated by commas.")] = "",
) -> None:
    """Print the table, and exit with status 1 if any run ends below 60%."""
    names = methods.split(",") if methods else sorted(name for name in METHODS if "adapt" in METHODS[name].verbs)
    for name in names:
        method_named(name)  # A misspelt name is refused before any work.
    results.mkdir(parents=True, exist_ok=True)
    target, test = domain(data, "usps").images, domain(data, "usps", "test")
    accuracies: dict[str, list[float]] = {name: [] for name in (UNADAPTED, *names)}
    for seed in range(seeds):
        model = source_model(data, results, seed)
        accuracies[UNADAPTED].append(model.evaluate(test).accuracy)
        for name in names:
            adapted = dhd.adapt(model, target, method=name, steps=steps, seed=seed, select=False, witness="none")
            accuracies[name].append(adapted.evaluate(test).accuracy)
            typer.echo(f"{name}, seed {seed}: {accuracies[name][-1]:.1%}", err=True)
    typer.echo("\n".join(table(accuracies)))
    if collapsed := [name for name in names if min(accuracies[name]) < FLOOR]:
        typer.echo(f"Below {FLOOR:.0%}: {', '.join(collapsed)}", err=True)
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
