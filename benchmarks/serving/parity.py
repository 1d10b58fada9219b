"""Every format beside the model itself, on real images."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import dhd
from dhd.data import open_images

FORMATS = ("onnx", "torchscript", "pt2")


def run_bare(jobs: Sequence[tuple[Path, Sequence[np.ndarray]]]) -> list[list[np.ndarray]]:
    """For each task model and its batches, its outputs and then its discriminators', from a process without dhd."""
    with tempfile.TemporaryDirectory() as scratch:
        out, arguments = Path(scratch, "out.npz"), []
        for index, (file, batches) in enumerate(jobs):
            np.savez(images := Path(scratch, f"{index}.npz"), *batches)
            arguments += [file, images]
        script = Path(__file__).with_name("bare.py")
        subprocess.run([sys.executable, "-P", "-W", "ignore", script, out, *arguments], check=True)
        with np.load(out) as results:
            return [[results[key] for key in results if key.startswith(f"{index}.")] for index in range(len(jobs))]


def parity(model: dhd.Model, data: Path, count: int) -> Iterator[str]:
    """The largest differences on `count` of the images."""
    images = open_images(data, model.conversion)
    images = images.subset(np.random.default_rng(0).permutation(len(images))[:count])
    expected = model.predict(images, device="cpu", precision="fp32")
    batches = [images.read(index)[None] for index in range(len(images))]
    with tempfile.TemporaryDirectory() as out:
        results = run_bare([(dhd.export(model, out, format=format).files[0], batches) for format in FORMATS])
    for format, (probabilities, _, drift, *_) in zip(FORMATS, results, strict=True):
        differences = np.abs(probabilities - expected.probabilities).max(), np.abs(drift - expected.drift).max()
        yield f"{format}: {differences[0]:.1e} in probability, {differences[1]:.1e} in drift"
