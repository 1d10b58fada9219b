import sys
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dhd.cli import options
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, open_classifier
from dhd.cli.output import say_provider, show
from dhd.cli.ray_flag import Ray
from dhd.errors import DhdError

if TYPE_CHECKING:
    from dhd.model.predictions import Classifier, Predictions

_DASH = Path("-")
_PATHS_AT_ONCE = 256


@options.with_reading_flags
def predict(
    context: typer.Context,
    files: options.Reader,
    model: AnyModelFile,
    data: Annotated[str, typer.Argument(help=f"Images: {DATA_FORMS}, or - for paths on standard input.")],
    out: Annotated[
        Path, typer.Option(metavar="P.csv", help="The CSV or .parquet file to write. - is standard output.")
    ] = _DASH,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add a column for each class.")] = False,
    heatmaps: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draw, for each image, the part that decided its class.")
    ] = None,
    ray: Ray = None,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Write each image's label, confidence and drift as CSV. With --json and no file, they are in the JSON value."""
    from dhd.data.sets.arriving import arrivals_of
    from dhd.model.passes import predicted
    from dhd.model.prediction_rows import csv_rows, joined, records, write_file
    from dhd.report.parts.heat import HeatmapFolder

    images = files(data)
    options.claim(context, model=model, data=[images], files=[None if out == _DASH else out], folders=[heatmaps])
    classifier = open_classifier(model, module, "cpu" if ray else device)
    draw = None if heatmaps is None else HeatmapFolder(heatmaps, classifier, images).write
    batches: Iterator[Predictions]
    if (arrivals := arrivals_of(images, classifier.conversion)) is None:
        batches = context.with_resource(closing(predicted(classifier, images, device, precision, ray, draw)))
    elif ray:
        raise DhdError("--ray divides images that are stored already, and not those of standard input or a camera.")
    elif data != "-" and (out != _DASH or as_json):
        raise DhdError("A camera does not end, so its rows go to standard output as they come. Redirect that.")
    else:
        batches = _as_they_arrive(classifier, arrivals, device, precision, draw)
    if out != _DASH:
        count = write_file(out, batches, probabilities)
        show({"out": out, "n": count}, [f"Wrote {count} predictions to {out}."], as_json)
    elif as_json:
        rows = records(joined(list(batches)), probabilities)
        show({"out": None, "n": len(rows), "predictions": rows}, [], as_json)
    else:
        stdout = sys.stdout.buffer
        for number, batch in enumerate(batches):
            stdout.write(csv_rows(batch, header=not number, probabilities=probabilities))
            stdout.flush()
    if not ray:
        say_provider(classifier)


def _as_they_arrive(
    classifier: "Classifier", arrivals: Any, device: str, precision: str, draw: Any
) -> Iterator["Predictions"]:
    from dhd.data.sets.arriving import NOTHING_ARRIVED

    batch = None
    for batch, _ in arrivals.batches(_PATHS_AT_ONCE, 0):
        predictions = classifier.predict(batch, device=device, precision=precision)
        if draw:
            draw(batch, predictions.labels)
        yield predictions
    if batch is None:
        raise DhdError(NOTHING_ARRIVED)
