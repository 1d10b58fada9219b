"""Accuracy with two processes beside one: python -m benchmarks.processes DATA

Each trains on USPS and adapts to MNIST under torchrun, with the same global batch and number of steps.
"""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import dhd


def launch(processes: int, *line: object) -> None:
    """Run a dhd command on this machine's CPU."""
    launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--nproc-per-node={processes}"]
    command = [sys.executable, *launcher, "-m", "dhd", *map(str, line), "--device", "cpu"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def accuracies(digits: Path, processes: int, steps: int, seed: int) -> tuple[float, float]:
    """In percent: the trained model's on the source's test split, and the adapted model's on the target's."""
    with tempfile.TemporaryDirectory() as scratch:
        trained, adapted = Path(scratch, "trained.dhd"), Path(scratch, "adapted.dhd")
        common = "--set", f"steps={steps}", "--seed", seed
        launch(processes, "train", digits / "usps_train.npz", "--out", trained, *common)
        launch(processes, "adapt", trained, digits / "mnist_train.npz", "--out", adapted, *common)
        return (
            100 * dhd.load(trained).evaluate(digits / "usps_test.npz").accuracy,
            100 * dhd.load(adapted).evaluate(digits / "mnist_test.npz").accuracy,
        )


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds digits/.")],
    seeds: Annotated[int, typer.Option(min=2, help="Seeds 0 to N - 1.")] = 3,
    steps: Annotated[int, typer.Option(help="For training, and again for adapting.")] = 500,
) -> None:
    """Print a Markdown table."""
    print("| Processes | Trained, on USPS | Adapted, on MNIST |\n|---|---|---|")
    for processes in 1, 2:
        columns = zip(*(accuracies(data / "digits", processes, steps, seed) for seed in range(seeds)), strict=True)
        cells = (f"{statistics.mean(column):.1f} ± {statistics.stdev(column):.1f}" for column in columns)
        print(f"| {processes} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
