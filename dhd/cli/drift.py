import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.evaluate import By
from dhd.cli.options import DATA_FORMS, AnyModelFile, Device, Json, Module, open_classifier
from dhd.cli.output import saved, say_provider, show, table
from dhd.cli.ray_flag import Ray
from dhd.cli.score_text import site_table
from dhd.errors import DhdError
from dhd.report.words.drift import site_rows, sites_sentence

# 1 is a crash, and 2 a user's mistake.
DRIFTED_STATUS = 3
_TOO_FEW = "Too few images to tell, here or in the model's calibration"


@options.with_reading_flags
def drift(
    context: typer.Context,
    files: options.Reader,
    model: AnyModelFile,
    data: Annotated[str, typer.Argument(help=f"Images: {DATA_FORMS}.")],
    by: By = None,
    top: Annotated[int, typer.Option(metavar="N", help="How many of the least familiar images to list.")] = 10,
    false_alarms: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="The share of familiar sets that may raise the alarm. Default: 0.01."),
    ] = None,
    fail_on_drift: Annotated[
        bool,
        typer.Option(
            "--fail-on-drift", help=f"Exit with status {DRIFTED_STATUS} if the images, or a site's, have drifted."
        ),
    ] = False,
    accept: Annotated[
        Path | None,
        typer.Option(metavar="N.dhd", help="Also write the model, with the same weights, to which these are familiar."),
    ] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV file to add this batch's summary to.")
    ] = None,
    report: options.Report = None,
    thumbnails: options.Thumbnails = True,
    ray: Ray = None,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Say whether images come from a domain that the model does not know."""
    if accept and model.suffix.lower() == ".onnx":
        raise DhdError(f"{model}: --accept needs the .dhd file that this was exported from.")
    options.claim(context, model=model, data=[files(data)], new_model=accept, files=[report], shared=history)
    classifier, images = open_classifier(model, module, "cpu" if ray else device), files(data)
    result = dhd.drift(
        classifier, images, by=by, top=top, false_alarms=false_alarms, history=history, report=report,
        thumbnails=thumbnails, ray=ray, device=device, precision=precision,
    )  # fmt: skip
    text = [*_text(result), *[f"Added a row to {history}."] * bool(history), *[f"Wrote {report}."] * bool(report)]
    if accept:
        assert isinstance(classifier, dhd.Model)
        accepted = classifier.accept(
            replace(images, skip_bad=True) if ray else images, device=device, precision=precision
        )
        accepted.save(accept)
        text.append(f"{saved(accept, accepted.info())} Images like these are familiar to it.")
        if classifier.calibration and not accepted.calibration:
            text.append("It has no rule for review, since the promises did not cover these images.")
    if not ray:
        say_provider(classifier)
    show(result, text, as_json)
    if as_json and result.too_few:
        warnings.warn(f"{_TOO_FEW}.", stacklevel=1)
    if fail_on_drift and (result.drifted or result.drifted_sites):
        raise typer.Exit(DRIFTED_STATUS)


def _text(result: "dhd.Drift") -> Iterator[str]:
    if result.least_familiar:
        rows = [
            (ascii(name) if not name.isprintable() else name, f"{drift:.4f}")
            for name, drift in result.least_familiar.items()
        ]
        yield from table([("least familiar", "drift"), *rows])
    yield from site_table(site_rows(result))
    mean = f"the mean drift of {result.n} image{'s' * (result.n != 1)} is {result.score:.2f}"
    if result.too_few:
        yield f"{_TOO_FEW}: {mean}, where 0.5 is familiar."
    else:
        yield f"{'Drifted' if result.drifted else 'Not drifted'}: {mean}, against a limit of {result.threshold:.2f}."
        limit = f" and the limit is {result.unfamiliar_threshold:.0%}"
        yield f"{result.unfamiliar_share:.0%} of them are unfamiliar, where 5% is usual{limit}."
    if result.causes:
        yield f"What has changed: {', '.join(result.causes)}."
    yield from filter(None, [sites_sentence(result)])
