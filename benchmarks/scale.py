"""Time and peak memory at some image files and ten times as many: python -m benchmarks.scale MODEL DATA WORK

The files are JPEG copies of DATA's images, each moved by a few pixels so that no two are alike. They and the
finished runs stay in WORK. Each run is the `dhd` command in a process of its own, with an empty feature cache.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from dhd.data import open_images

FACTOR = 10


def write_files(data: Path, folder: Path, files: int) -> None:
    """Ten folders of that many files."""
    images = open_images(data)
    for index in range(files * FACTOR):
        turn, original = divmod(index, len(images))
        path = folder / str(index // files) / f"{index:06}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.roll(images.read(original), (turn // 5 - 2, turn % 5 - 2), (0, 1))).save(path, quality=90)


def measure(verb: str, model: Path, data: Path, options: list[str]) -> dict[str, float]:
    """Seconds on the clock and on the CPU, and the peak resident megabytes."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "dhd", verb, str(model), str(data), "--out", f"{scratch}/out", *options]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"DHD_CACHE": scratch})
        _, status, usage = os.wait4(process.pid, 0)
        clock = time.perf_counter() - start
    if status:
        raise SystemExit(f"{' '.join(command)} failed.")
    return {"clock s": clock, "CPU s": usage.ru_utime + usage.ru_stime, "MB": usage.ru_maxrss * 1024 / 1e6}


def main(model: Path, images: Path, work: Path, steps: int = 1500, files: int = 20_000) -> None:
    folder, complete = work / f"{images.stem}-{files}", work / f"{images.stem}-{files}.complete"
    if not complete.exists():
        write_files(images, folder, files)
        complete.touch()
    verbs = {"predict": []} | ({} if model.suffix == ".onnx" else {"adapt": ["--steps", str(steps)]})
    for verb, options in verbs.items():
        kept = work / f"{'_'.join([model.name, folder.name, verb, *options[1:]])}.json"
        if not kept.exists():
            kept.write_text(json.dumps([measure(verb, model, data, options) for data in (folder / "0", folder)]))
        few, many = json.loads(kept.read_text())
        figures = (f"{few[unit]:.1f} to {many[unit]:.1f} {unit} ({many[unit] / few[unit]:.2f}×)" for unit in few)
        print(f"{' '.join([verb, *options])}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    typer.run(main)
