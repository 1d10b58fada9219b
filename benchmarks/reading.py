"""Time a frozen backbone's first pass over a folder beside the bare backbone: python -m benchmarks.reading M.dhd DATA

The pass decodes, resizes and embeds, with no cache. The bare backbone gets as many ready-made images.
"""

from pathlib import Path

import torch
import typer

import dhd
from benchmarks.step import median_times
from dhd.data import open_images
from dhd.model.embedder import Embedder


def main(model: Path, data: Path, rounds: int = 7) -> None:
    encoder = dhd.load(model).encoder
    embedder = Embedder(encoder, cached=False)
    images = open_images(data).subset(range(embedder.batch_size))
    ready = torch.rand(len(images), *encoder.preprocessing.shape, 3).permute(0, 3, 1, 2)
    with torch.no_grad():
        passes = (lambda: embedder.embed(images)), (lambda: encoder(ready))
        whole, bare = (taken / len(images) for taken in median_times(*passes, rounds=rounds, warm_up=1))
    print(f"{whole:.1f} ms an image, {bare:.1f} ms bare, {whole / bare:.2f}×")


if __name__ == "__main__":
    typer.run(main)
