from pathlib import Path
from typing import Annotated

import typer

import dhd
from dhd.cli import options
from dhd.cli.info import classes_text, inputs_text, source_accuracy
from dhd.cli.options import Device, Json, Seed
from dhd.cli.output import saved, show

_NAME = "A Hugging Face id or folder, or a timm or torchvision name. timm/NAME and torchvision/NAME say which."


@options.with_reading_flags
def attach(
    context: typer.Context,
    files: options.Reader,
    out: Annotated[Path, typer.Option(metavar="M.dhd", help="The model file to write.")],
    name: Annotated[str | None, typer.Argument(metavar="[NAME|FOLDER]", help=_NAME)] = None,
    weights: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The trained weights, from torch.save, safetensors or TorchScript."),
    ] = None,
    weights_key: Annotated[
        str | None, typer.Option(metavar="KEY", help="The part of that file to use, such as model_ema.")
    ] = None,
    classes: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,C|FILE",
            help="The outputs' names, in order. For a model of images and text, any names, or 'name: description'.",
        ),
    ] = None,
    prompt: Annotated[
        list[str] | None,
        typer.Option(metavar="TEXT", help="For such a model. Default: 'a photo of {}.'. Several are averaged."),
    ] = None,
    head: Annotated[
        str | None, typer.Option(metavar="NAME", help="The layer that gives the logits. Default: the last linear one.")
    ] = None,
    module: options.Module = None,
    source: Annotated[
        str | None, typer.Option(metavar="DATA", help="Labelled images of the kind that it was trained on.")
    ] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="DATA", help="More of those, which it was not trained on.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="HxW", help="What images are resized to. With --crop, N is the shorter side.")
    ] = None,
    crop: Annotated[str | None, typer.Option(metavar="HxW", help="A centre crop after that.")] = None,
    interpolation: Annotated[str | None, typer.Option(help="bilinear or bicubic.")] = None,
    mean: Annotated[str | None, typer.Option(metavar="R,G,B", help="Subtracted from pixels from 0 to 1.")] = None,
    std: Annotated[str | None, typer.Option(metavar="R,G,B", help="What they are then divided by.")] = None,
    memory: Annotated[int, typer.Option(help="Source images a class to keep in the file.")] = 10,
    augment: Annotated[str | None, typer.Option(help="As in train.")] = None,
    source_heads: Annotated[str, typer.Option(help="As in train.")] = "margin",
    window: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="As in train.")] = None,
    transparency: Annotated[str | None, typer.Option(help="As in train. Default: ignore, as torchvision does.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    precision: options.Precision = "auto",
    as_json: Json = False,
) -> None:
    """Start from a classifier that was made elsewhere, or from class names alone. It needs no images."""
    data = source and files(source), validation and files(validation)
    folder = [*Path(name).iterdir()] if name and Path(name).is_dir() else []
    options.claim(context, data=[*data, weights, classes, *folder], files=[out])
    built = None if module is None else options.built_modules(module)
    model = dhd.attach(
        name, source=data[0], weights=weights, weights_key=weights_key, classes=classes, prompt=prompt or None,
        head=head, module=built, size=size, crop=crop, interpolation=interpolation, mean=mean,
        std=std, validation=data[1], memory=memory, augment=augment, source_heads=source_heads, window=window,
        transparency=transparency, seed=seed, device=device, precision=precision,
    )  # fmt: skip
    model.save(out)
    info = model.info()
    library = "your own module" if module else info["library"]
    lines = [
        f"Attached {info['backbone']} ({library}).",
        classes_text(model.classes),
        inputs_text(info["preprocessing"]),
    ]
    show({"out": out, **info}, [*lines, source_accuracy(info), saved(out, info)], as_json)
