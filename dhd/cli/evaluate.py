from pathlib import Path
from typing import Annotated

import typer

from dhd.cli import options
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, Root, SkipBad, open_classifier
from dhd.cli.output import percent, say_provider, show, table


def evaluate(
    model: AnyModelFile,
    data: Annotated[Path, typer.Argument(help=f"Labelled images: {DATA_FORMS}.")],
    root: Root = None,
    skip_bad: SkipBad = False,
    image_column: options.ImageColumn = None,
    label_column: options.LabelColumn = None,
    module: Module = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score a model on labelled images."""
    files = options.reader(root, skip_bad, image_column, label_column)
    classifier = open_classifier(model, module, device)
    scores = classifier.evaluate(files(data), device=device)
    low, high = map(percent, scores.accuracy_interval)
    rows = [(name, one.n, percent(one.recall), percent(one.precision)) for name, one in scores.per_class.items()]
    text = [
        *table([("class", "images", "recall", "precision"), *rows]),
        f"Accuracy {percent(scores.accuracy)} on {scores.n} images (95% interval {low} to {high}).",
        f"Mean class accuracy {percent(scores.mean_class_accuracy)}.",
    ]
    say_provider(classifier)
    show(scores, text, as_json)
