"""Measure the exports: python -m benchmarks.serving --help"""

from pathlib import Path
from typing import Annotated

import typer

import dhd
from benchmarks.serving.int8_cost import int8_cost
from benchmarks.serving.latency import first_result, latency
from benchmarks.serving.parity import parity
from benchmarks.serving.peers import peers
from benchmarks.serving.runtimes import runtimes

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.command("parity")
def show_parity(model: Path, data: Path, images: int = 16) -> None:
    """Export MODEL to every format, and compare them with it in a process that cannot import dhd."""
    print(*parity(dhd.load(model), data, images), sep="\n")


@app.command("runtimes")
def show_runtimes(
    data: Path,
    models: list[Path],
    images: int = 12,
    old: Annotated[Path | None, typer.Option(help="Where `pip install --target` put another onnxruntime.")] = None,
    web: Annotated[Path | None, typer.Option(help="Where `npm install onnxruntime-web` has run.")] = None,
) -> None:
    """Export each of MODELS with free and with fixed shapes, and compare each runtime with torch on DATA."""
    for line in runtimes(models, data, images, old, web):
        print(line, flush=True)


@app.command("latency")
def show_latency(model: Path, float32: Path, int8: Path, data: Path, threads: int = 2, rounds: int = 9) -> None:
    """Time MODEL in torch beside its two model.onnx files, on the first image of DATA."""
    print(*latency(dhd.load(model), float32, int8, data, threads, rounds), sep="\n")


@app.command("peers")
def show_peers(model: Path, float32: Path, int8: Path, data: Path, rounds: int = 3) -> None:
    """Time MODEL's first pass over DATA beside its two model.onnx files in ONNX Runtime and OpenVINO."""
    print(*peers(dhd.load(model), float32, int8, data, rounds), sep="\n")


@app.command("int8")
def show_int8_cost(calibration: Path, labelled: Path, models: list[Path]) -> None:
    """Quantise each of MODELS on CALIBRATION, whose labels are not read, and score it on LABELLED."""
    for line in int8_cost(models, calibration, labelled):
        print(line, flush=True)


@app.command("start")
def show_first_result(file: Path, image: Path, rounds: int = 9) -> None:
    """Time the whole of `dhd predict FILE IMAGE`."""
    print(first_result(file, image, rounds))


app()
