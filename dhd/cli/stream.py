from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dhd.cli import options
from dhd.cli.options import DATA_FORMS, Device, FineTune, Json, ModelFile, Module, Precision, Seed
from dhd.cli.output import percent, saved, show, table
from dhd.cli.saving import checkpoint_of, save_result, start_of
from dhd.errors import DhdError
from dhd.report.words.text import readable

_DASH = Path("-")
_CLASSES_SHOWN = 40


@options.with_reading_flags
def stream(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    target: Annotated[
        str,
        typer.Argument(
            help=f"Images: {DATA_FORMS}, a camera's URL, or - for paths on standard input. Labels only score."
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    method: Annotated[str, typer.Option(help="One that `dhd methods` lists for streams.")] = "crodobo",
    predictions: Annotated[
        Path | None, typer.Option(metavar="P.csv", help="Write each prediction as it is made. - is standard output.")
    ] = None,
    sources: Annotated[
        list[str] | None,
        typer.Option("--source", help="Labelled images to replay in place of the memory. Repeatable."),
    ] = None,
    settings: options.Changes = None,
    seed: Seed = 0,
    shuffle: Annotated[bool, typer.Option("--shuffle/--in-order", help="Whether to shuffle stored data.")] = True,
    ensemble: Annotated[bool, typer.Option("--ensemble", help="Save every learner, and not their mean.")] = False,
    one_pass: Annotated[bool, typer.Option(help="Whether to score the result on labelled data again.")] = True,
    snapshot_every: Annotated[
        int | None, typer.Option(metavar="N", help="Replace --out with the current model after every N images.")
    ] = None,
    shares: options.Shares = None,
    fine_tune: FineTune = False,
    resume: options.Resume = False,
    report: options.Report = None,
    plugins: options.Plugins = None,
    module: Module = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Predict each batch, learn from it once, and keep nothing of it."""
    from dhd.data.sets.camera import is_camera

    if (target == "-" or is_camera(files(target).place)) and not (predictions or as_json):
        predictions = _DASH
    if predictions == _DASH and as_json:
        raise DhdError("--json and the predictions cannot share standard output. Give --predictions a file.")
    # Predictions are written in place, so they may go to a pipe.
    piped = predictions and (predictions == _DASH or predictions.is_fifo() or predictions.is_char_device())
    written = [path for path in (report, None if piped else predictions) if path]
    progress, data = (checkpoint_of(out), start_of(out)), map(files, [target, *(sources or [])])
    options.claim(context, model=model, data=data, new_model=out, files=[*progress, *written])
    options.import_plugins(plugins)
    from dhd.data.sets.arriving import arrivals_of
    from dhd.training.arrivals import Stored
    from dhd.training.stream_start import starting_model
    from dhd.workflows.stream_files import FileStream

    load = partial(options.open_model, module=module)
    first = context.with_resource(starting_model(model, out, *progress, resume, load))
    running = FileStream(
        first, method=method, settings=options.parse_changes(settings), seed=seed, fine_tune=fine_tune,
        source=[files(source) for source in sources or []], device=device, precision=precision,
        shares=shares, snapshot_every=snapshot_every, out=out, ensemble=ensemble,
    )  # fmt: skip
    arriving = arrivals_of(files(target), first.conversion)
    images = arriving or Stored.open(files(target), first, seed if shuffle else None)
    speed = running.consume(images, predictions, checkpoint_of(out), resume)
    result = running.result(ensemble=ensemble)
    # More paths may come on another day, and the old ones cannot be read again.
    save_result(result, out, finished=not arriving)
    figures = running.summary(result, images if one_pass else None, ensemble) | {"images_per_second": speed}
    if report:
        running.report(report, result, figures, images)
    info = result.info()
    text = [*_text(figures), saved(out, info), *(f"Wrote {path}." for path in written)]
    if predictions == _DASH:
        typer.echo("\n".join(text), err=True)
    else:
        show({"out": out, **info, **figures}, text, as_json)


def _text(figures: dict[str, Any]) -> Iterator[str]:
    yield f"Streamed {figures['n']} image{'s' * (figures['n'] != 1)} by {figures['method']}: {figures['outcome']}."
    yield f"Each batch was predicted {figures['predicts']} it was learnt from."
    if figures["steps_undone"]:
        yield f"The learning from {figures['steps_undone']} of the batches did harm, and was taken back."
    if figures["kept_original"]:
        yield "The saved model has the original's weights."
    if figures["keeps_images"]:
        yield "This method kept a buffer of target images while it ran, in its checkpoints too. The model has none."
    if "online_accuracy" in figures:
        yield (
            f"Online accuracy: {percent(figures['online_accuracy'])}, against {percent(figures['unadapted_accuracy'])} "
            f"unadapted. Mean class accuracy: {percent(figures['mean_class_accuracy'])}."
        )
        if len(figures["per_class"]) <= _CLASSES_SHOWN:
            rows = [(readable(name), one["n"], percent(one["recall"])) for name, one in figures["per_class"].items()]
            yield from table([("class", "images", "accuracy"), *rows])
    if "one_pass_accuracy" in figures:
        yield f"One-pass accuracy, of the result on the whole stream: {percent(figures['one_pass_accuracy'])}."
