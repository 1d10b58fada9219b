"""The arguments that several commands share, and opening the models that they name."""

import importlib
import inspect
import pkgutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dhd
from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.data import Files
    from dhd.model.predictions import Classifier

DATA_FORMS = "a path or URL of a folder, a table, shards, a video or an .npz"

ModelFile = Annotated[Path, typer.Argument(metavar="M.dhd", help="A model from train, attach or adapt.")]
AnyModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A .dhd file, or an exported model.onnx.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value, and nothing else, on standard output.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Precision = Annotated[str, typer.Option(help="auto is fast, fp32 is exact, and bf16 also trains in mixed precision.")]
Seed = Annotated[int, typer.Option(help="The seed of every random choice.")]
FineTune = Annotated[bool, typer.Option("--fine-tune", help="Train a pretrained backbone too.")]
Module = Annotated[
    str | None,
    typer.Option(
        metavar="PACKAGE:FACTORY", help="Your function that builds the classifier, or (features, classifier)."
    ),
]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")]
Plugins = Annotated[
    list[str] | None, typer.Option("--plugin", metavar="MODULE", help="Import a module that registers methods.")
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on from the checkpoint that a stopped run left beside --out.")
]
Targets = Annotated[
    list[str],
    typer.Argument(
        metavar="TARGET...", help=f"One set of new images, or several: {DATA_FORMS}. Labels are never read."
    ),
]
LearnFrom = Annotated[
    list[str] | None,
    typer.Option(metavar="LABELS", help="Labelled target images to learn from. Repeatable."),
]
NewClasses = Annotated[bool, typer.Option("--new-classes", help="Add those labels' classes that the model lacks.")]
Shares = Annotated[
    str | None,
    typer.Option(
        metavar="CLASS=SHARE,...", help="The target's rough class shares, such as good=0.98, equal or source."
    ),
]
Witness = Annotated[
    str | None, typer.Option(metavar="NAME", help="A second backbone that only advises, or none. Default: DINOv2.")
]
Goal = Annotated[float | None, typer.Option(metavar="ACCURACY", help="What you need, such as 0.9, to get a decision.")]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Name each broken image, and go on without it.")]
ImageColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of a table, or entry of an .npz, with the images.")
]
LabelColumn = Annotated[str | None, typer.Option(metavar="NAME", help="The one with their labels.")]
Report = Annotated[Path | None, typer.Option(metavar="R.html", help="Write the result and its evidence as a page.")]
Thumbnails = Annotated[bool, typer.Option(help="Whether the report may show images.")]


Reader = Callable[[str], "Files"]
"""What joins a data argument to the flags that say how to read it. Such arguments are `str`, as `Path` spoils a URL."""

# Each is a keyword of `Files`, with its type and its default.
_READING = {
    "root": (
        Annotated[str | None, typer.Option(metavar="DIR", help="Where the images of a list or a table are.")],
        None,
    ),
    "skip_bad": (SkipBad, False),
    "image_column": (ImageColumn, None),
    "label_column": (LabelColumn, None),
    "every": (
        Annotated[float | None, typer.Option(metavar="SECONDS", help="Take a video's frames this far apart.")],
        None,
    ),
    "boxes": (
        Annotated[
            str | None,
            typer.Option(metavar="FORM", help="A table's boxes are xyxy, xywh or cxcywh. none reads whole images."),
        ],
        None,
    ),
}


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags in place of its parameter `files: Reader`."""
    own = inspect.signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        from dhd.data import Files

        flags = {name: given.pop(name) for name in _READING}
        command(files=lambda path: Files(path, **flags), **given)

    parameters = [one for one in own.values() if one.name != "files"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, (kind, default) in _READING.items()
    ]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {one.name: one.annotation for one in parameters}
    return run


def claim(context: typer.Context, **paths: Any) -> None:
    """Hold a command's outputs until it ends. Those that it writes itself, and not its verb, need its inputs too."""
    from dhd.data.sets.claims import claimed
    from dhd.model.provenance import today

    if "new_model" in paths:
        today()  # A wrong SOURCE_DATE_EPOCH is refused before the work.
    context.with_resource(claimed(**paths))


def parse_changes(pairs: list[str] | None) -> dict[str, str]:
    """The values of `--set`, by name."""
    if broken := [pair for pair in pairs or [] if "=" not in pair]:
        raise DhdError(f"--set takes KEY=VALUE, not {broken[0]!r}.")
    return {key.strip(): value for key, _, value in (pair.partition("=") for pair in pairs or [])}


def import_plugins(modules: list[str] | None) -> None:
    """Import the user's modules, whose methods then have names."""
    for module in modules or []:
        with _users_code(f"--plugin {module}: is not a module that can be imported"):
            importlib.import_module(module)


def open_model(path: Path, module: str | None) -> "dhd.Model":
    """Load a `.dhd` file, with the user's own modules if they are named."""
    return dhd.load(path, None if module is None else built_modules(module))


def built_modules(factory: str) -> Any:
    """What the user's function gives."""
    with _users_code(f"--module {factory}: is not a package:factory that runs"):
        return pkgutil.resolve_name(factory)()


def open_classifier(path: Path, module: str | None, device: str) -> "Classifier":
    """Open a `.dhd` or an `.onnx` file."""
    if path.suffix.lower() != ".onnx":
        return open_model(path, module)
    from dhd.model.opening import as_classifier

    return as_classifier(path, device)


@contextmanager
def _users_code(complaint: str) -> Iterator[None]:
    # As with `python -m`, a file in the working folder can be imported.
    sys.path.insert(0, "")
    try:
        yield
    except Exception as error:  # A user's code can raise anything.
        raise DhdError(f"{complaint} ({error}).") from error
