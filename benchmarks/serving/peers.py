"""dhd's first pass beside ONNX Runtime and OpenVINO: from the same files to features, on one thread."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

import dhd
from benchmarks.serving import elsewhere
from dhd.data import ImageSet, open_images
from dhd.model.embedder import Embedder

# dhd tries its faster arithmetic only on so many.
_AT_ONCE = 16

Contender = Callable[[ImageSet], np.ndarray]


def peers(model: dhd.Model, float32: Path, int8: Path, data: Path, rounds: int) -> Iterator[str]:
    """Each round has other images, and the contenders take turns. Opening and a first call are not timed."""
    torch.set_num_threads(1)
    images = open_images(data, model.conversion)
    order = np.random.default_rng(0).permutation(len(images))[: rounds * _AT_ONCE]
    contenders = _contenders(model, float32, int8, images.read(0))
    turns = [
        {name: _timed(run, images.subset(chosen)) for name, run in contenders.items()}
        for chosen in order.reshape(rounds, -1)
    ]
    exact = np.concatenate([turn["dhd, fp32"][1] for turn in turns])
    for name in contenders:
        found = np.concatenate([turn[name][1] for turn in turns])
        cosine = torch.cosine_similarity(torch.tensor(found), torch.tensor(exact)).mean()
        milliseconds = 1000 * statistics.median(turn[name][0] for turn in turns) / _AT_ONCE
        speed = statistics.median(turn["dhd, auto"][0] / turn[name][0] for turn in turns)
        yield f"{name}: {milliseconds:.0f} ms an image, {speed:.2f}× dhd's speed, cosine {cosine:.4f}"


def _contenders(model: dhd.Model, float32: Path, int8: Path, first: np.ndarray) -> dict[str, Contender]:
    from onnxruntime.quantization import quantize_dynamic

    own = {f"dhd, {name}": Embedder(model.encoder, cached=False, precision=name) for name in ("auto", "fp32")}
    for embedder in own.values():
        embedder.once(open_images([first]))
    with tempfile.TemporaryDirectory() as scratch:
        quantize_dynamic(
            float32, dynamic := Path(scratch, "model.onnx"), ["MatMul"], per_channel=True, reduce_range=True
        )
        others = {
            "ONNX Runtime, float32": elsewhere.onnxruntime(float32)[1],
            "ONNX Runtime, dynamic int8": elsewhere.onnxruntime(dynamic)[1],
            "ONNX Runtime, the int8 export": elsewhere.onnxruntime(int8)[1],
            "OpenVINO, float32": elsewhere.openvino(float32)[1],
            "OpenVINO, the int8 export": elsewhere.openvino(int8)[1],
        }
    # Held to fewer instructions, it still chooses bf16, and then fails.
    if "ONEDNN_MAX_CPU_ISA" not in os.environ:
        others["OpenVINO, its default precision"] = elsewhere.openvino(float32, exact=False)[1]
    for served in others.values():
        served(first[None])
    return {
        **{name: partial(_in_dhd, model, embedder) for name, embedder in own.items()},
        **{name: partial(_elsewhere, served) for name, served in others.items()},
    }


@torch.no_grad()
def _in_dhd(model: dhd.Model, embedder: Embedder, images: ImageSet) -> np.ndarray:
    return model.network.neck(embedder.embed(images)).numpy()


def _elsewhere(served: elsewhere.Served, images: ImageSet) -> np.ndarray:
    return elsewhere.outputs(served, [*map(images.read, range(len(images)))])["features"]


def _timed(run: Contender, images: ImageSet) -> tuple[float, np.ndarray]:
    started = time.process_time()
    features = run(images)
    return time.process_time() - started, features
