from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli.options import DATA_FORMS, Device, FineTune, Json, ModelFile, Module, Precision, Seed, open_model
from dhd.cli.output import saved, show
from dhd.cli.verdict_text import verdict_text
from dhd.files import check_writable


def adapt(
    model: ModelFile,
    target: Annotated[Path, typer.Argument(help=f"Images of the new domain: {DATA_FORMS}. Labels are never read.")],
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    method: Annotated[str, typer.Option(help="double-head or double-head-paper.")] = "double-head",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting of the method. Repeatable.")
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The number of updates.")] = None,
    seed: Seed = 0,
    source: Annotated[Path | None, typer.Option(help="Labelled images to replay in place of the memory.")] = None,
    fine_tune: FineTune = False,
    remember: Annotated[int, typer.Option(help="Add this many confident target images a class to the memory.")] = 0,
    labelled: Annotated[
        Path | None, typer.Option(help="Labelled target images to score before and after. They decide nothing.")
    ] = None,
    select: Annotated[
        bool | None,
        typer.Option(
            help="Return the best checkpoint or the original, not the last step. Default: on for double-head."
        ),
    ] = None,
    module: Module = None,
    device: Device = "auto",
    precision: Precision = "fp32",
    as_json: Json = False,
) -> None:
    """Adapt a model to unlabelled images, and say whether that helped."""
    check_writable(out, inputs=[target, source, labelled])
    changes = {key.strip(): value for key, _, value in (pair.partition("=") for pair in settings or [])}
    adapted = dhd.adapt(
        open_model(model, module), target, method=method, settings=changes, steps=steps, seed=seed, source=source,
        fine_tune=fine_tune, remember=remember, labelled=labelled, select=select, device=device, precision=precision,
    )  # fmt: skip
    adapted.save(out)
    info = adapted.info()
    assert adapted.verdict is not None
    show({"out": out, "verdict": adapted.verdict, **info}, [*verdict_text(adapted.verdict), saved(out, info)], as_json)
