from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, open_classifier
from dhd.cli.output import say_provider, show
from dhd.cli.score_text import evaluation_text

Independent = Annotated[
    bool, typer.Option("--independent", help="The images are separate items, however alike. Count each one.")
]
By = Annotated[
    str | None, typer.Option(metavar="COLUMN|folder", help="Also give the figures of each camera or site, worst first.")
]


@options.with_reading_flags
def evaluate(
    context: typer.Context,
    files: options.Reader,
    model: AnyModelFile,
    data: Annotated[str, typer.Argument(help=f"Labelled images: {DATA_FORMS}.")],
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Another model, to compare with on the same images.")
    ] = None,
    by: By = None,
    independent: Independent = False,
    report: options.Report = None,
    thumbnails: options.Thumbnails = True,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Score a model on labelled images, and show what it gets wrong."""
    labelled = files(data)
    options.claim(context, files=[report])
    classifier = open_classifier(model, module, device)
    other = open_classifier(against, module, device) if against else None
    scores = dhd.evaluate(
        classifier, labelled, against=other, by=by, independent=independent, report=report, thumbnails=thumbnails,
        device=device, precision=precision,
    )  # fmt: skip
    say_provider(classifier)
    show(scores, [*evaluation_text(scores), *[f"Wrote {report}."] * bool(report)], as_json)
