from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.evaluate import Independent
from dhd.cli.options import DATA_FORMS, Device, Json, ModelFile, Module
from dhd.cli.output import saved, show
from dhd.errors import DhdError
from dhd.report.words.rule import offer_sentences, rule_sentences
from dhd.report.words.scores import copies_sentences


@options.with_reading_flags
def calibrate(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    labels: Annotated[str, typer.Argument(help=f"Random labelled images that it has not learnt from: {DATA_FORMS}.")],
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    error: Annotated[
        float | None, typer.Option(metavar="RATE", help="The share of its answers that may be wrong, such as 0.05.")
    ] = None,
    recall: Annotated[
        list[str] | None, typer.Option(metavar="CLASS=RATE", help="The share of a class to catch. Repeatable.")
    ] = None,
    confidence: Annotated[
        float | None, typer.Option(help="The chance that each promise holds. Default: as before, or 0.9.")
    ] = None,
    independent: Independent = False,
    report: options.Report = None,
    thumbnails: options.Thumbnails = True,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Calibrate a model's probabilities, and give it a rule for which images to send to review."""
    data, recalls = files(labels), _parse_recalls(recall or [])
    options.claim(context, model=model, data=[data], new_model=out, files=[report])
    calibrated = dhd.calibrate(
        options.open_model(model, module), data, error=error, recall=recalls, confidence=confidence,
        independent=independent, out=out, report=report, thumbnails=thumbnails, device=device, precision=precision,
    )  # fmt: skip
    info, record = calibrated.info(), calibrated.history[-1]
    text = [
        *rule_sentences(info["calibration"]),
        *copies_sentences(record["images"], record["effective_images"]),
        *offer_sentences(record["provable"], info["calibration"]["confidence"]),
        saved(out, info),
        *[f"Wrote {report}."] * bool(report),
    ]
    show({"out": out, "provable": record["provable"], **info}, text, as_json)


def _parse_recalls(pairs: list[str]) -> dict[str, float]:
    recalls = {}
    for pair in pairs:
        try:
            name, rate = pair.rsplit("=", 1)
            recalls[name] = float(rate)
        except ValueError:
            raise DhdError(f"--recall takes CLASS=RATE, such as defective=0.95, not {pair!r}.") from None
    return recalls
