"""Latency at batch 1, from uint8 pixels to all three outputs, and the wait for `dhd predict`."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch

import dhd
from dhd.data import open_images
from dhd.model.graphs import TaskGraph
from dhd_export import Predictor

_TURN_SECONDS, _FEWEST_CALLS = 0.2, 3
# Idle worker threads spin for a while, and would take a core from the next runtime.
_REST_SECONDS = 0.3


def latency(model: dhd.Model, float32: Path, int8: Path, data: Path, threads: int, rounds: int) -> Iterator[str]:
    """On one image of the network's size. The runtimes take turns, so that all meet the same noise.

    One thread is timed by its CPU time, which other work on the machine changes less.
    """
    clock = time.process_time if threads == 1 else time.perf_counter
    torch.set_num_threads(threads)
    pixels = model.preprocessing.fit(open_images(data, model.conversion).read(0))
    graph, exact, rounded = TaskGraph(model).eval(), *(Predictor(file, "cpu", threads) for file in (float32, int8))
    network_input = pixels[None].permute(0, 3, 1, 2).float()
    runtimes = {
        "eager torch": lambda: graph(pixels[None]),
        "eager torch, the network alone": lambda: model.network(network_input),
        "ONNX Runtime": lambda: exact.predict([pixels.numpy()]),
        "ONNX Runtime, int8": lambda: rounded.predict([pixels.numpy()]),
    }
    with torch.inference_mode():
        turns = [[_turn(run, clock) for run in runtimes.values()] for _ in range(rounds)]
    for place, name in enumerate(runtimes):
        milliseconds = 1000 * statistics.median(turn[place] for turn in turns)
        low, middle, high = statistics.quantiles([turn[0] / turn[place] for turn in turns])
        yield f"{name}: {milliseconds:.2f} ms, {middle:.2f}× eager torch (quartiles {low:.2f} to {high:.2f})"
    yield f"Sizes: {float32.stat().st_size / 1e6:.1f} MB, and {int8.stat().st_size / 1e6:.1f} MB in int8"


def first_result(file: Path, image: Path, rounds: int) -> str:
    """From starting `dhd predict` on one image until it has written the CSV file and ended."""
    seconds, before = [], os.times()
    with tempfile.TemporaryDirectory() as out:
        command = [Path(sys.executable).with_name("dhd"), "predict", file, image, "--out", Path(out, "p.csv")]
        for _ in range(rounds):
            seconds.append(_timed(lambda: subprocess.run(command, check=True, capture_output=True)))
    cpu = (sum(os.times()[2:4]) - sum(before[2:4])) / rounds
    return f"median {statistics.median(seconds):.2f} s, slowest {max(seconds):.2f} s, {cpu:.2f} s of CPU time"


def _turn(run: Callable[[], object], clock: Callable[[], float]) -> float:
    time.sleep(_REST_SECONDS)
    run()
    seconds: list[float] = []
    while len(seconds) < _FEWEST_CALLS or sum(seconds) < _TURN_SECONDS:
        seconds.append(_timed(run, clock))
    return statistics.median(seconds)


def _timed(run: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    started = clock()
    run()
    return clock() - started
