from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import Device, Json, ModelFile, Module, Seed
from dhd.cli.output import show
from dhd.cli.ray_flag import Ray

_NEXT = {
    ".csv": "Fill in its label column, and give it to dhd adapt --learn-from.",
    ".json": "Import the first into a Label Studio project that has the second as its labelling configuration.",
    ".html": "Open it in a browser, and give the {} that it saves to dhd adapt --learn-from.",
}


@options.with_reading_flags
def suggest(
    context: typer.Context,
    files: options.Reader,
    model: ModelFile,
    targets: options.Targets,
    out: Annotated[
        Path, typer.Option(metavar="ASK", help="A .csv to fill in, a .json for Label Studio, or an .html page.")
    ],
    n: Annotated[int, typer.Option("--n", help="How many images to pick.")] = 50,
    learn_from: options.LearnFrom = None,
    new_classes: options.NewClasses = False,
    shares: options.Shares = None,
    witness: options.Witness = None,
    seed: Seed = 0,
    ray: Ray = None,
    module: Module = None,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Pick the images that are most worth labelling."""
    from dhd.report.pages.asking import files_of, saved_name

    written = files_of(out)
    sets, labels = list(map(files, targets)), list(map(files, learn_from or []))
    options.claim(context, model=model, data=[*sets, *labels], files=written)
    names = dhd.suggest(
        options.open_model(model, module), sets, n, out=out, learn_from=labels, new_classes=new_classes,
        shares=shares, witness=witness, seed=seed, ray=ray, device=device, precision=precision,
    )  # fmt: skip
    step = _NEXT[out.suffix.lower()].format(saved_name(names))
    text = [f"Picked {len(names)} images, and wrote {' and '.join(map(str, written))}.", step]
    show({"out": out, "n": len(names), "images": names}, text, as_json)
