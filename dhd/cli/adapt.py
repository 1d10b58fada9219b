from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import Device, Json, ModelFile, Module, Precision, Seed
from dhd.cli.output import saved, show
from dhd.cli.ray_flag import Ray
from dhd.cli.saving import checkpoint_of, finish
from dhd.cli.verdict_text import verdict_text
from dhd.report.words.verdict import Names


@options.with_reading_flags
def adapt(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    targets: options.Targets,
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    method: Annotated[str, typer.Option(help="One that `dhd methods` lists.")] = "double-head",
    settings: options.Changes = None,
    steps: Annotated[int | None, typer.Option(help="The number of updates.")] = None,
    seed: Seed = 0,
    source: Annotated[str | None, typer.Option(help="Labelled images to replay in place of the memory.")] = None,
    shares: options.Shares = None,
    witness: options.Witness = None,
    backbone: Annotated[str | None, typer.Option(metavar="NAME", help="Move the classifier onto this one.")] = None,
    goal: options.Goal = None,
    fine_tune: Annotated[
        bool | None, typer.Option(help="Train all of a pretrained backbone, or none. Default: half of a light one.")
    ] = None,
    remember: Annotated[int, typer.Option(help="Add this many confident target images a class to the memory.")] = 0,
    learn_from: options.LearnFrom = None,
    new_classes: options.NewClasses = False,
    labelled: Annotated[
        str | None, typer.Option(help="Labelled target images to score before and after. They decide nothing.")
    ] = None,
    select: Annotated[
        bool | None,
        typer.Option(
            help="Return the best checkpoint or the original, not the last step. Default: on for double-head."
        ),
    ] = None,
    resume: options.Resume = False,
    report: options.Report = None,
    thumbnails: Annotated[bool, typer.Option(help="Whether the report may show target images.")] = True,
    plugins: options.Plugins = None,
    ray: Ray = None,
    module: Module = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Adapt a model to new images, with a few labels or none, and say whether that helped."""
    data = [files(path) for path in (*targets, source, labelled, *(learn_from or [])) if path]
    options.claim(context, model=model, data=data, new_model=out, files=[checkpoint_of(out), report])
    options.import_plugins(plugins)
    adapted = dhd.adapt(
        options.open_model(model, module), list(map(files, targets)), method=method,
        settings=options.parse_changes(settings), steps=steps, seed=seed, fine_tune=fine_tune, remember=remember,
        source=source and files(source), labelled=labelled and files(labelled),
        learn_from=list(map(files, learn_from or [])), new_classes=new_classes,
        shares=shares, witness=witness, backbone=backbone, goal=goal, out=out,
        select=select, report=report, thumbnails=thumbnails, checkpoint=checkpoint_of(out), resume=resume,
        ray=ray, device=device, precision=precision,
    )  # fmt: skip
    if finish(out):
        info, labels = adapted.info(), tuple(map(str, learn_from or []))
        names = Names(str(model), tuple(targets), str(out), labels, options=context.params)
        assert adapted.verdict is not None
        text = [*verdict_text(adapted.verdict, names), saved(out, info), *[f"Wrote {report}."] * bool(report)]
        show({"out": out, "verdict": adapted.verdict, **info}, text, as_json)
