from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import dhd
from dhd.cli import options
from dhd.cli.options import DATA_FORMS, Device, Json, Module, Precision, Seed
from dhd.cli.output import percent, show
from dhd.cli.saving import save_result
from dhd.cli.verdict_text import verdict_text
from dhd.report.words.provenance import agreement_sentence
from dhd.report.words.verdict import Names


@options.with_reading_flags
def distil(
    context: typer.Context,
    files: options.Reader,
    teacher: Annotated[
        str, typer.Argument(help="A .dhd file, any classifier's .onnx file, or a table of any model's predictions.")
    ],
    target: Annotated[str, typer.Argument(help=f"The images to learn on, whose labels are not read: {DATA_FORMS}.")],
    out: Annotated[Path, typer.Option(metavar="N.dhd", help="The model file to write.")],
    backbone: Annotated[
        str | None,
        typer.Option(help="As in train. Default: a fast one for dhd's models, and else that of train."),
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="HxW", help="The student's input size.")] = None,
    seed: Seed = 0,
    fine_tune: Annotated[
        bool | None, typer.Option(help="Train the backbone's last quarter. Default: below 10 million weights.")
    ] = None,
    correct: Annotated[
        bool | None, typer.Option(help="Learn a second opinion on the teacher's answers. Default: unless it is a .dhd.")
    ] = None,
    shares: options.Shares = None,
    learn_from: options.LearnFrom = None,
    witness: options.Witness = None,
    steps: Annotated[int | None, typer.Option(help="The number of updates.")] = None,
    memory: Annotated[int, typer.Option(help="Target images a class to keep in the file, for replay.")] = 0,
    augment: Annotated[str | None, typer.Option(help="As in train. Default: the teacher's.")] = None,
    window: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="As in train, for a table.")] = None,
    transparency: Annotated[str | None, typer.Option(help="As in train, for a table.")] = None,
    classes: Annotated[
        str | None, typer.Option(metavar="A,B,C|FILE", help="As in attach, for an ONNX file that dhd did not export.")
    ] = None,
    mean: Annotated[str | None, typer.Option(metavar="R,G,B", help="As in attach, if that file takes floats.")] = None,
    std: Annotated[str | None, typer.Option(metavar="R,G,B", help="The same.")] = None,
    teacher_size: Annotated[
        str | None, typer.Option(metavar="HxW", help="As --size in attach, if that file leaves it free, or for --crop.")
    ] = None,
    crop: Annotated[str | None, typer.Option(metavar="HxW", help="As in attach, for that file.")] = None,
    interpolation: Annotated[str | None, typer.Option(help="The same.")] = None,
    timing: Annotated[bool, typer.Option(help="Whether to export both models and time them in ONNX Runtime.")] = True,
    module: Module = None,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Train another backbone on unlabelled images, from a model or from a table of its predictions."""
    # The student does not take its teacher's place, since it cannot give the teacher back.
    labels = list(map(files, learn_from or []))
    options.claim(context, model=teacher, data=[files(target), *labels, classes], files=[out])
    student = dhd.distil(
        options.open_model(Path(teacher), module) if module else files(teacher), files(target),
        backbone=backbone, size=size, seed=seed, fine_tune=fine_tune, correct=correct, steps=steps, memory=memory,
        augment=augment, window=window, shares=shares, learn_from=labels or None, witness=witness,
        classes=classes, mean=mean, std=std, teacher_size=teacher_size, crop=crop, interpolation=interpolation,
        transparency=transparency, timing=timing, device=device, precision=precision,
    )  # fmt: skip
    if save_result(student, out):
        assert student.distillation is not None
        facts = {"out": out, **asdict(student.distillation), "verdict": student.verdict, **student.info()}
        names = Names(
            str(teacher), (str(target),), str(out), tuple(map(str, learn_from or [])), "distil", context.params
        )
        show(facts, [*(verdict_text(student.verdict, names) if student.verdict else ()), *_text(facts)], as_json)


def _text(facts: dict[str, Any]) -> Iterator[str]:
    record = facts["history"][0]
    yield f"Distilled {facts['backbone']} on {record['images']} images of {len(facts['classes'])} classes."
    if facts["corrected"] is not None:
        yield f"It overruled {percent(facts['corrected'])} of the teacher's labels, by the images that look alike."
    yield agreement_sentence(record)
    if facts["speed_up"] is None:
        yield f"Speed-up: unavailable{', since a table cannot be run' * (record['teacher'] == 'table')}."
    else:
        yield (
            f"Speed-up: {facts['speed_up']:.1f} times, from {facts['teacher_ms']:.3g} to {facts['student_ms']:.3g} ms "
            "an image in ONNX Runtime on one CPU thread."
        )
    held = f"{facts['images']} of the target's images, and --memory 0 keeps none" if facts["images"] else "no images"
    yield f"Saved {facts['out']}. It holds {held}."
