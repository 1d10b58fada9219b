from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli.options import Json, ModelFile, Module, open_model
from dhd.cli.output import show


def export(
    model: ModelFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write to.")],
    format: Annotated[str, typer.Option(help="onnx, torchscript or pt2.")] = "onnx",
    module: Module = None,
    as_json: Json = False,
) -> None:
    """Export the task model and the discriminators, each checked against torch."""
    exported = dhd.export(open_model(model, module), out, format=format)
    text = [
        f"Wrote {' and '.join(map(str, exported.files))}.",
        f"The probabilities differ from torch's by at most {exported.difference:.1e}.",
    ]
    show(exported, text, as_json)
