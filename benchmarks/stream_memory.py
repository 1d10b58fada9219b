"""The process's memory over a long stream, on Linux: python -m benchmarks.stream_memory MODEL.dhd IMAGES"""

import resource
from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.data import open_images

_READINGS = 10


def main(
    model: Path,
    images: Annotated[Path, typer.Argument(help="Any data. It is streamed round and round.")],
    batches: Annotated[int, typer.Option(min=_READINGS)] = 5000,
    size: Annotated[int, typer.Option(min=1, help="Images a batch.")] = 2,
) -> None:
    """Print the resident memory at ten points of the default method's stream."""
    stream, data = dhd.Stream(dhd.load(model), device="cpu"), open_images(images)
    for done in range(1, batches + 1):
        stream.step([data.read((done * size + offset) % len(data)) for offset in range(size)])
        if done % (batches // _READINGS) == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            typer.echo(f"{done:,} batches: {pages * resource.getpagesize() / 2**20:.1f} MB")


if __name__ == "__main__":
    typer.run(main)
