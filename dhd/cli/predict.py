from pathlib import Path
from typing import Annotated

import typer

from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, Root, SkipBad, files, open_classifier
from dhd.cli.output import say_provider, show
from dhd.files import check_writable


def predict(
    model: AnyModelFile,
    data: Annotated[Path, typer.Argument(help=f"Images: {DATA_FORMS}.")],
    out: Annotated[Path, typer.Option(metavar="P.csv", help="The CSV file to write.")],
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    root: Root = None,
    skip_bad: SkipBad = False,
    module: Module = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Write each image's label, confidence and drift to a CSV file."""
    check_writable(out, inputs=[model, data])
    classifier = open_classifier(model, module, device)
    predictions = classifier.predict(files(data, root, skip_bad), device=device)
    predictions.to_csv(out, probabilities=probabilities)
    say_provider(classifier)
    show({"out": out, "n": len(predictions)}, [f"Wrote {len(predictions)} predictions to {out}."], as_json)
