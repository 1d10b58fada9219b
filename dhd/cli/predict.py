import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dhd.cli import options
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, Root, SkipBad, open_classifier
from dhd.cli.output import say_provider, show
from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.data import Files
    from dhd.model.predictions import Classifier, Predictions

_DASH = Path("-")
_PATHS_AT_ONCE = 256


def predict(
    context: typer.Context,
    model: AnyModelFile,
    data: Annotated[Path, typer.Argument(help=f"Images: {DATA_FORMS}, or - for paths on standard input.")],
    out: Annotated[Path, typer.Option(metavar="P.csv", help="The CSV file to write. - is standard output.")] = _DASH,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    root: Root = None,
    skip_bad: SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Write each image's label, confidence and drift as CSV. With --json and no file, they are in the JSON value."""
    from dhd.model.prediction_rows import csv_rows, joined, records

    images = options.reader(root, skip_bad, image_column, label_column)(data)
    options.claim(context, model=model, data=[images], files=[None if out == _DASH else out])
    classifier = open_classifier(model, module, device)
    batches = _batches(classifier, images, device, precision)
    if out != _DASH:
        predictions = joined(list(batches))
        predictions.to_csv(out, probabilities=probabilities)
        show({"out": out, "n": len(predictions)}, [f"Wrote {len(predictions)} predictions to {out}."], as_json)
    elif as_json:
        rows = records(joined(list(batches)), probabilities)
        show({"out": None, "n": len(rows), "predictions": rows}, [], as_json)
    else:
        for number, batch in enumerate(batches):
            sys.stdout.buffer.write(csv_rows(batch, header=not number, probabilities=probabilities))
            sys.stdout.buffer.flush()
    say_provider(classifier)


def _batches(classifier: "Classifier", images: "Files", device: str, precision: str) -> Iterator["Predictions"]:
    """All at once, or for paths on standard input as they arrive."""
    from dhd.data.sets.arriving import NOTHING_ARRIVED, Arriving

    if images.path != _DASH:
        yield classifier.predict(images, device=device, precision=precision)
        return
    batch, root = None, Path(images.root or "")
    paths = Arriving(sys.stdin.buffer, root, images.skip_bad, classifier.conversion)  # type: ignore[arg-type]
    for batch, _ in paths.batches(_PATHS_AT_ONCE, 0):
        yield classifier.predict(batch, device=device, precision=precision)
    if batch is None:
        raise DhdError(NOTHING_ARRIVED)
