from pathlib import Path
from typing import Annotated

import typer

from dhd.cli import options
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, Root, SkipBad, open_classifier
from dhd.cli.output import say_provider, show


def predict(
    context: typer.Context,
    model: AnyModelFile,
    data: Annotated[Path, typer.Argument(help=f"Images: {DATA_FORMS}.")],
    out: Annotated[Path, typer.Option(metavar="P.csv", help="The CSV file to write.")],
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    root: Root = None,
    skip_bad: SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    module: Module = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Write each image's label, confidence and drift to a CSV file."""
    files = options.reader(root, skip_bad, image_column, label_column)
    options.claim(context, model=model, data=[files(data)], files=[out])
    classifier = open_classifier(model, module, device)
    predictions = classifier.predict(files(data), device=device)
    predictions.to_csv(out, probabilities=probabilities)
    say_provider(classifier)
    show({"out": out, "n": len(predictions)}, [f"Wrote {len(predictions)} predictions to {out}."], as_json)
