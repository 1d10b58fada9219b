from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from dhd.cli.options import Json
from dhd.cli.output import percent, show
from dhd.report.words.provenance import agreement_sentence, evidence_sentences, origin_sentence
from dhd.report.words.rule import rule_sentences
from dhd.report.words.text import readable

_CLASSES_SHOWN = 40


def info(
    model: Annotated[
        Path | None, typer.Argument(metavar="[MODEL]", help="A .dhd file, or an exported model.onnx.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show what a model file is and holds, or else the installation and its back ends."""
    from dhd.workflows.info import info as describe

    facts = describe(model)
    text = _installation_text if model is None else _export_text if "exported" in facts else _model_text
    show(facts, text(facts), as_json)


def source_accuracy(facts: dict[str, Any]) -> str:
    """How the first network did on its source, in a sentence."""
    if facts["source_accuracy"] is None:
        return "Source accuracy: unavailable, since it has seen no source images."
    kind = "held-out" if facts["held_out"] else "training"
    return f"Source accuracy: {percent(facts['source_accuracy'])} on {facts['source_images_scored']} {kind} images."


def _model_text(facts: dict[str, Any]) -> Iterator[str]:
    yield origin_sentence(facts)
    preprocessing = facts["preprocessing"]
    height, width = preprocessing["crop"] or preprocessing["size"]
    yield f"Backbone: {facts['backbone']}, on {height}x{width} images. Format version {facts['format_version']}."
    yield classes_text(facts["classes"])
    yield inputs_text(preprocessing)
    augment, heads = (", ".join(facts[key]) or "none" for key in ("augment", "source_heads"))
    yield f"Augmentation: {augment}. Source heads: {heads}."
    if window := preprocessing.get("window"):
        yield f"Of 16-bit images it reads the range {window[0]} to {window[1]}."
    if transparency := preprocessing.get("transparency"):
        yield f"Transparency: {transparency}."
    if facts["images"]:
        yield (
            f"It holds {facts['images']} images, of which {facts['check_images']} are check images "
            f"and {facts['target_images']} come from targets."
        )
    else:
        yield "It holds no images."
    for number, stage in enumerate(facts["history"], start=1):
        seed = f" with seed {stage['seed']}" * (stage["seed"] is not None)
        result = f", by {stage['method']}: {stage['outcome']}" if "outcome" in stage else ""
        first = f" {agreement_sentence(stage) if stage['verb'] == 'distil' else source_accuracy(facts)}" * (number == 1)
        yield f"{number}. {stage['verb']} on {stage['images']} images{seed}{result}.{first}"
    yield from _evidence_text(facts)


def _export_text(facts: dict[str, Any]) -> Iterator[str]:
    yield origin_sentence(facts)
    yield classes_text(facts["classes"])
    if facts["source_accuracy"] is not None:
        yield source_accuracy(facts)
    yield from _evidence_text(facts)


def classes_text(classes: list[str]) -> str:
    """How many there are, and the first of them."""
    shown = ", ".join(map(readable, classes[:_CLASSES_SHOWN]))
    return f"{len(classes)} classes: {shown}{', ...' * (len(classes) > _CLASSES_SHOWN)}"


def inputs_text(preprocessing: dict[str, Any]) -> str:
    """What is done to an image before the network sees it."""
    size, crop = preprocessing["size"], preprocessing["crop"]
    resized = f"a shorter side of {size}" if isinstance(size, int) else "{}x{}".format(*size)
    cropped = ", cropped to {}x{}".format(*crop) if crop else ""
    mean, std = (",".join(f"{value:.4g}" for value in preprocessing[key]) for key in ("mean", "std"))
    return (
        f"Images are resized to {resized} ({preprocessing['interpolation']}){cropped}, with mean {mean} and std {std}."
    )


def _evidence_text(facts: dict[str, Any]) -> Iterator[str]:
    yield from evidence_sentences(facts)
    if facts["calibration"]:
        yield from rule_sentences(facts["calibration"])


def _installation_text(facts: dict[str, Any]) -> Iterator[str]:
    yield ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    if facts["threads"] is None:
        yield "Kernels: none, since this installation only serves exported files."
        return
    cpu, cuda = facts["backends"]["cpu"], facts["backends"]["cuda"]
    threads = f"{facts['threads']} OpenMP threads" if cpu["openmp"] else "no OpenMP"
    yield f"CPU kernels: {cpu['instruction_set']}, {threads}. {_check_text(facts, 'cpu')}"
    if cuda["built"]:
        yield f"CUDA kernels: built for {', '.join(cuda['architectures'])}. {_check_text(facts, 'cuda')}"
    else:
        yield "CUDA kernels: not built."
    yield f"Feature cache: {facts['cache']}"


def _check_text(facts: dict[str, Any], backend: str) -> str:
    if backend not in facts["checks"]:
        return "Not checked: no GPU here runs them."
    check = facts["checks"][backend]
    if not check["passed"]:
        return f"They DIFFER from the reference, by {check['max_difference']}."
    return f"They match the reference within {check['max_difference']:.1e}."
