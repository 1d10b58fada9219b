"""The arguments that several commands share, and opening the models that they name."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import dhd
from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.model.predictions import Classifier

DATA_FORMS = "a folder, a list file, a CSV file or an .npz"

ModelFile = Annotated[Path, typer.Argument(metavar="M.dhd", help="A model from train, attach or adapt.")]
AnyModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .dhd file, or an exported model.onnx.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="fp32, or bf16 for mixed precision.")]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.")]
FineTune = Annotated[bool, typer.Option("--fine-tune", help="Train a pretrained backbone too.")]
Module = Annotated[
    str | None,
    typer.Option(
        metavar="PACKAGE:FACTORY", help="For an attached model: a function that builds (features, classifier)."
    ),
]


def open_model(path: Path, module: str | None) -> "dhd.Model":
    """Load a `.dhd` file, with the user's own modules if they are named."""
    if module is None:
        return dhd.load(path)
    # As with `python -m`, a file in the working folder can be imported.
    sys.path.insert(0, "")
    try:
        modules = pkgutil.resolve_name(module)()
    except Exception as error:  # A user's code can raise anything.
        raise DhdError(f"--module {module}: is not a package:factory that runs ({error}).") from error
    return dhd.load(path, modules)


def open_classifier(path: Path, module: str | None, device: str) -> "Classifier":
    """Open a `.dhd` or an `.onnx` file."""
    if path.suffix.lower() != ".onnx":
        return open_model(path, module)
    from dhd.model.onnx_model import OnnxModel

    return OnnxModel(path, device)
