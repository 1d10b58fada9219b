from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import Device, Json, ModelFile, Module, Seed
from dhd.cli.output import saved, show
from dhd.cli.verdict_text import verdict_text
from dhd.report.words.rule import rule_sentences
from dhd.report.words.verdict import Names


@options.with_reading_flags
def label(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    targets: options.Targets,
    labels: Annotated[Path, typer.Option(metavar="L.csv", help="The file of answers, to begin or to go on with.")],
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    goal: options.Goal = None,
    error: Annotated[
        float | None, typer.Option(metavar="RATE", help="Also ask for check images, and calibrate for this error.")
    ] = None,
    port: Annotated[int, typer.Option(help="On 127.0.0.1. Default: any free one.", show_default=False)] = 0,
    new_classes: options.NewClasses = False,
    shares: options.Shares = None,
    witness: options.Witness = None,
    seed: Seed = 0,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Label images in a browser until the accuracy is known, and adapt the model with them."""
    options.claim(context, model=model, data=(sets := list(map(files, targets))), new_model=out)
    result = dhd.label(
        options.open_model(model, module), sets, files(str(labels)), out=out, goal=goal, error=error,
        port=port, new_classes=new_classes, shares=shares, witness=witness, seed=seed, device=device,
        precision=precision,
    )  # fmt: skip
    assert result.verdict is not None
    info, names = result.info(), Names(str(model), tuple(targets), str(out), (str(labels),), options=context.params)
    promise = rule_sentences(info["calibration"]) if result.calibration else [f"{out} makes no promise."] * bool(error)
    text = [*verdict_text(result.verdict, names), *promise, saved(out, info)]
    show({"out": out, "labels": labels, "verdict": result.verdict, **info}, text, as_json)
