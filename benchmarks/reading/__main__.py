"""Time a first pass beside the usual script and an earlier commit: python -m benchmarks.reading FOLDER --help

Each contender lives in a process of its own, with the default backbone. They take turns, with an empty feature cache
each time. Times leave out starting Python and loading the model, and include choosing the arithmetic.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from dhd.data import ImageSet, open_images

_PHOTO, _TILE = (4000, 3000), 1000


def write_sample(images: ImageSet, folder: Path, count: int, photos: bool) -> None:
    """`count` random files of `images`, or as many 12-megapixel JPEG files that are tiled with them."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number, index in enumerate(random.permutation(len(images))[:count]):
        if not photos:
            path = Path(images.origin, images.name(index))
            (folder / f"{number}{path.suffix}").write_bytes(path.read_bytes())
            continue
        photo = Image.new("RGB", _PHOTO)
        for row, column in np.ndindex(_PHOTO[1] // _TILE, _PHOTO[0] // _TILE):
            tile = Image.fromarray(images.read(random.integers(len(images)))).resize((_TILE, _TILE))
            photo.paste(tile, (column * _TILE, row * _TILE))
        photo.save(folder / f"{number}.jpg", quality=92)


def start(checkout: Path, data: str) -> subprocess.Popen[str]:
    """A contender that imports `checkout`'s code."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("contender.py")), data]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [checkout, checkout / "export"]))}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment)


def main(
    folder: Path,
    earlier: Annotated[Path | None, typer.Option(help="A built checkout of the commit to compare with.")] = None,
    photos: Annotated[bool, typer.Option(help="Tile 12-megapixel photos with FOLDER's images.")] = False,
    images: int = 64,
    rounds: int = 5,
    turns: str = "script,predict,pass",
) -> None:
    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as data, ExitStack() as running:
        write_sample(open_images(folder), Path(data, "all"), images, photos)
        present = running.enter_context(start(Path(__file__).parents[2], data))
        contenders = {turn: (present, turn) for turn in turns.split(",")}
        # What dhd does to the allocator must not reach the script.
        contenders["script"] = running.enter_context(start(Path(__file__).parents[2], data)), "script"
        if earlier:
            other = running.enter_context(start(earlier.resolve(), data))
            contenders |= {f"earlier {turn}": (other, turn) for turn in ("predict", "pass") if turn in contenders}
        # No turn starts while another contender is still loading.
        for process in {process for process, _ in contenders.values()}:
            process.stdout.readline()
        for name, (process, turn) in list(contenders.items()) * rounds:
            print(turn, file=process.stdin, flush=True)
            times[name].append(json.loads(process.stdout.readline()))
    for name, taken in times.items():
        for clock in taken[0]:
            ratios = [peer[clock] / own[clock] for peer, own in zip(times["script"], taken, strict=True)]
            each = 1000 * statistics.median(one[clock] for one in taken) / images
            speed = f"{statistics.median(ratios):.2f}× the script's speed ({min(ratios):.2f} to {max(ratios):.2f})"
            print(f"{name}, {clock}: {each:.0f} ms an image, {speed}")


if __name__ == "__main__":
    typer.run(main)
