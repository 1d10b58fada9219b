from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import DATA_FORMS, Json, ModelFile, Module, open_model
from dhd.cli.output import show


@options.with_reading_flags
def export(
    files: options.Reader,
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    format: Annotated[str, typer.Option(help="onnx, torchscript or pt2.")] = "onnx",
    int8: Annotated[
        str | None,
        typer.Option(metavar="DATA", help=f"Quantise model.onnx, calibrated on these images: {DATA_FORMS}."),
    ] = None,
    input_size: Annotated[
        str | None,
        typer.Option(metavar="HxW", help="Fix every shape, for one image. At the network's size, nothing is resized."),
    ] = None,
    module: Module = None,
    as_json: Json = False,
) -> None:
    """Export the task model and the discriminators, each checked against torch."""
    images = None if int8 is None else files(int8)
    exported = dhd.export(open_model(model, module), out, format=format, int8=images, input_size=input_size)
    text = [
        f"Wrote {', '.join(map(str, exported.files))} and {exported.card}.",
        f"In float32, the probabilities differ from torch's by at most {exported.difference:.1e}.",
        *(exported.int8.summary() if exported.int8 else ()),
    ]
    show(exported, text, as_json)
