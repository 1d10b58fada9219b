"""Stop each command at random moments, and compare with an unbroken run: python -m benchmarks.kills DATA

A run is stopped, resumed and stopped again until it ends. Then its files must equal the unbroken run's.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

import torch
import typer
from safetensors.torch import load_file

SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGKILL


def commands(digits: Path, model: Path) -> dict[str, list[object]]:
    """Each takes long enough for several checkpoints."""
    return {
        "train": [digits / "usps_test.npz", "--augment", "affine,colour", "--set", "steps=400"],
        "adapt": [model, digits / "mnistm_test.npz", "--steps", 250, "--no-select"],
        "stream": [model, digits / "mnistm_test.npz", "--predictions", "p.csv", "--no-one-pass"],
    }


def run(line: list[object], folder: Path, seconds: float | None = None, stop: int = signal.SIGKILL) -> bool:
    """Whether the command came to its end before `seconds` had passed."""
    folder.mkdir(exist_ok=True)
    with subprocess.Popen(
        [sys.executable, "-m", "dhd", *map(str, line), "--out", "m.dhd", "--device", "cpu", "--resume"],
        cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
        # A job in a shell's background ignores Ctrl-C, and so would its children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:  # fmt: skip
        try:
            errors = process.communicate(timeout=seconds)[1]
        except subprocess.TimeoutExpired:
            process.send_signal(stop)
            process.communicate()
            return process.returncode == 0
    if process.returncode:
        raise RuntimeError(errors)
    return True


def same_result(ours: Path, unbroken: Path) -> bool:
    """Every tensor of the model bit for bit, and the predictions byte for byte."""
    first, second = (load_file(folder / "m.dhd") for folder in (ours, unbroken))
    tensors = first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)
    return tensors and all((ours / path.name).read_bytes() == path.read_bytes() for path in unbroken.glob("*.csv"))


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds digits/.")],
    kills: Annotated[int, typer.Option(help="How many times to stop each command.")] = 7,
    seed: int = 0,
) -> None:
    """Print a line for each command, and fail if a resumed run differs."""
    chance, total = random.Random(seed), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for verb, arguments in commands(data.resolve() / "digits", Path(scratch, "train", "m.dhd")).items():
            line, unbroken, counts = [verb, *arguments], Path(scratch, verb), Counter()
            started = time.monotonic()
            run(line, unbroken)
            seconds = time.monotonic() - started
            while counts["kills"] < kills:
                folder, before = Path(tempfile.mkdtemp(dir=scratch)), counts["kills"]
                while not run(
                    line, folder, chance.uniform(0, seconds) if counts["kills"] < kills else None,
                    SIGNALS[counts["kills"] % len(SIGNALS)],
                ):  # fmt: skip
                    counts["kills"] += 1
                    counts["of them with a checkpoint"] += (folder / "m.dhd.checkpoint").exists()
                counts["resumed runs"] += counts["kills"] > before
                counts["differing"] += not same_result(folder, unbroken)
            print(f"{verb}: " + ", ".join(f"{count} {name}" for name, count in counts.items()), flush=True)
            total += counts
    sys.exit(total["differing"] > 0)


if __name__ == "__main__":
    typer.run(main)
