"""What many images cost, and whether a rare class is found among them: python -m benchmarks.large --help"""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.large import rare as rare_class
from benchmarks.large.commands import Run, run
from benchmarks.results import keep
from benchmarks.scale import FACTOR, write_files
from dhd.data.images.stretches import STRETCH

app = typer.Typer(add_completion=False)


@app.command()
def growth(model: Path, onnx: Path, images: Path, work: Path, files: int = 20_000) -> None:
    """Time and memory at so many small files, which stay in WORK, and at ten times as many."""
    folder = work / f"{images.stem}-{files}"
    if not (complete := folder.with_suffix(".complete")).exists():
        write_files(images, folder, files)
        complete.touch()
    commands = {
        "`predict`": ["predict", model, "--out", work / "p.csv"],
        "`predict` with ONNX, to Parquet": ["predict", onnx, "--out", work / "p.parquet"],
        "The same with `--ray`": ["predict", onnx, "--out", work / "p.parquet", "--ray"],
        "`suggest`": ["suggest", model, "--out", work / "ask.csv"],
    }
    figures: dict[str, Any] = {"images": [files, FACTOR * files], "runs": {}}
    for name, (verb, path, *options) in commands.items():
        runs = [run(verb, path, data, *options) for data in (folder / "0", folder)]
        figures["runs"][name] = [_rounded({**one.end._asdict(), "megabytes": one.megabytes}) for one in runs]
        print(name, figures["runs"][name], flush=True)
    keep(
        "large-growth",
        "python -m benchmarks.large growth small.dhd small/model.onnx DATA/digits/mnist_train.npz WORK",
        figures,
    )


@app.command()
def throughput(model: Path, photos: Path, images: int = 4 * STRETCH) -> None:
    """The plain command, and then a local Ray with a worker on each core, on the first JPEG files under PHOTOS."""
    paths, cores = sorted(photos.absolute().rglob("*.jpg"))[:images], len(os.sched_getaffinity(0))
    figures: dict[str, Any] = {
        **{"images": len(paths), "bytes an image": round(np.mean([path.stat().st_size for path in paths]))},
        **{"cores": cores, "quiet": os.getloadavg()[0] < cores / 2 and "OMP_NUM_THREADS" not in os.environ},
    }
    with tempfile.TemporaryDirectory() as folder:
        (listed := Path(folder, "images.txt")).write_text("\n".join(map(str, paths)))
        plain, spread = run("predict", model, listed), run("predict", model, listed, "--ray")
    rows = [line.removesuffix(b",error").removesuffix(b",") for line in spread.lines]
    figures["same rows"] = sum(ours == theirs for ours, theirs in zip(plain.lines[1:], rows[1:], strict=True))
    figures |= {"plain": _costs(plain, len(paths) - STRETCH), "ray": _costs(spread, len(paths) - cores * STRETCH)}
    print(figures)
    keep("large-throughput", "python -m benchmarks.large throughput studio.dhd DATA/office31/amazon", figures)


@app.command()
def rare(data: Path) -> None:
    """A class that the probe lacks."""
    cases = [rare_class.measure(data, digit, known) for digit, known in rare_class.CASES]
    print(*cases, sep="\n")
    keep("large-rare", "python -m benchmarks.large rare DATA", {"cases": cases})


def _costs(done: Run, images: int) -> dict[str, float]:
    """The run's seconds, and the milliseconds for each of the `images` that follow each worker's first stretch."""
    later = {
        f"{name} ms": 1000 * (last - first) / images
        for name, first, last in zip(done.end._fields, *done[:2], strict=True)
    }
    return _rounded({**done.end._asdict(), **later})


def _rounded(figures: dict[str, float]) -> dict[str, float]:
    return {name: round(value, 2) for name, value in figures.items()}


if __name__ == "__main__":
    app()
