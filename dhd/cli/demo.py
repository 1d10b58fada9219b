from pathlib import Path
from typing import Annotated

import typer

from dhd.cli.options import Device, Json, Precision, Seed
from dhd.cli.output import percent, show, table


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the models and the picture.")] = Path("demo"),
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Train on printed digits, adapt to handwritten ones without labels, and export. Downloads nothing."""
    from dhd.workflows.demo import demo as run_demo

    result = run_demo(out, seed=seed, device=device, precision=precision)
    rows = [
        ("Before adapting", percent(result.accuracy_before)),
        ("After adapting, without labels", percent(result.accuracy_after)),
        ("From ONNX Runtime", percent(result.accuracy_onnx)),
    ]
    text = [
        "Accuracy on handwritten digits of a model trained on fonts:",
        *table(rows),
        f"The verdict, which saw no labels either: {result.verdict.outcome}.",
        f"Wrote {', '.join(file.name for file in result.files)} to {out}.",
    ]
    show(result, text, as_json)
