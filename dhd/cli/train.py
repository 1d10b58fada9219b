from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.info import source_accuracy
from dhd.cli.options import DATA_FORMS, Device, FineTune, Json, Precision, Seed
from dhd.cli.output import saved, show
from dhd.cli.saving import checkpoint_of, save_result
from dhd.cli.score_text import class_table


@options.with_reading_flags
def train(
    context: typer.Context,
    files: options.Reader,
    source: Annotated[str, typer.Argument(help=f"Labelled images: {DATA_FORMS}.")],
    out: Annotated[Path, typer.Option(metavar="M.dhd", help="The model file to write.")],
    validation: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Labelled images to hold out, in place of a tenth of the source."),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(
            help="small, a timm name or a Hugging Face id. Default: facebook/dinov2-small, or small for tiny images."
        ),
    ] = None,
    fine_tune: FineTune = False,
    epochs: Annotated[int | None, typer.Option(help="Passes over the source. Default: about 15.")] = None,
    steps: Annotated[int | None, typer.Option(help="The number of updates, in place of --epochs.")] = None,
    memory: Annotated[int, typer.Option(help="Images a class to keep in the file. With 0 it holds none.")] = 10,
    seed: Seed = 0,
    size: Annotated[str | None, typer.Option(metavar="HxW", help="The network's input size.")] = None,
    augment: Annotated[
        str | None,
        typer.Option(help="The changes that keep the class: any of affine,flip,colour,invert,erase, or none."),
    ] = None,
    source_heads: Annotated[
        str, typer.Option(help="Any of margin,dann,cdan. The hrn methods need the last two.")
    ] = "margin",
    window: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="The range of 16-bit images that becomes 8 bits.")
    ] = None,
    transparency: Annotated[
        str, typer.Option(help="What shows through: white, black, or with ignore the stored colours.")
    ] = "white",
    settings: options.Changes = None,
    resume: options.Resume = False,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Train a classifier on labelled images, and keep what adapting it later needs."""
    from dhd.scores.metrics import scores_of_counts

    options.claim(
        context, data=[files(source), validation and files(validation)], new_model=out, files=[checkpoint_of(out)]
    )
    model = dhd.train(
        files(source), validation=validation and files(validation), backbone=backbone, fine_tune=fine_tune,
        epochs=epochs, memory=memory, seed=seed, size=size, augment=augment, source_heads=source_heads, window=window,
        transparency=transparency, settings=options.parse_changes(settings), checkpoint=checkpoint_of(out),
        steps=steps, resume=resume, device=device, precision=precision,
    )  # fmt: skip
    if save_result(model, out):
        info = model.info()
        trained = f"Trained {info['backbone']} on {len(model.classes)} classes."
        per_class, confusion = scores_of_counts(model.source.profile.confusion.numpy(), model.classes)
        text = [trained, *class_table(per_class, confusion), source_accuracy(info), saved(out, info)]
        show({"out": out, **info, "per_class": per_class, "confusion": confusion}, text, as_json)
