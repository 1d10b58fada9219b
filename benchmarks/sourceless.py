"""Adapt with no source at all: python -m benchmarks.sourceless DATA linear|names

`linear` attaches scikit-learn's default logistic regression on DINOv2-small's class token, which was fitted on all of
the source. `names` attaches SigLIP with the folders' names. The target's labels only score.
"""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from sklearn.linear_model import LogisticRegression
from torch import nn

import dhd
from benchmarks.accuracy.domains import domain, shuffled
from benchmarks.accuracy.studies import DINO, OFFICE_TASKS, PAIRS, REAL_TASKS
from dhd.data import ImageSet, LabelledImages
from dhd.model.backbones import pretrained_backbone
from dhd.model.embedder import Embedder

SIGLIP = "google/siglip-base-patch16-224"
_TITLES = {"linear": "From a linear classifier", "names": "From class names"}
_OFFICE = ("amazon", "dslr", "webcam")
_COLUMNS = ("Accuracy", "after", "Mean class accuracy", "after", "On the source", "after")


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds office31/ and shifts/.")],
    start: Annotated[str, typer.Argument(help="linear or names.")],
    seeds: Annotated[int, typer.Option(help="Seeds 0 to N - 1.")] = 3,
    stream: Annotated[bool, typer.Option(help="Pass over the target once, as a stream, and score the result.")] = False,
    only: Annotated[str, typer.Option(help="Run only the tasks whose name matches this pattern.")] = "",
) -> None:
    """Print a Markdown table, with each group's mean and its deviation over the seeds."""
    typer.echo(f"### {_TITLES[start]}{', on a stream' * stream}\n")
    typer.echo(f"| Task | {' | '.join(_COLUMNS)} | Verdicts |\n{'|---' * (2 + len(_COLUMNS))}|")
    for group, tasks in _groups(start):
        rows = []
        for source_name, target_name in tasks:
            if not re.search(only, name := "→".join(filter(None, [source_name, target_name]))):
                continue
            source, target = domain(data, source_name) if source_name else None, domain(data, target_name)
            model = linear_model(source) if source else dhd.attach(SIGLIP, classes=target.classes)
            results = [_adapted(model, shuffled(target, seed).images, seed, stream) for seed in range(seeds)]
            before = _scores(model, target, source)
            rows.append([np.stack([before, _scores(one, target, source)], 1).flatten() for one in results])
            verdicts = Counter(one.history[-1]["outcome"] for one in results)
            typer.echo(_row(name, np.array(rows[-1]), ", ".join(f"{count} {word}" for word, count in verdicts.items())))
        if rows:
            typer.echo(_row(f"**{group}**", np.mean(rows, 0), ""))


def linear_model(source: LabelledImages) -> dhd.Model:
    """A classifier that somebody else trained on `source`, attached without it."""
    backbone, _, inputs = pretrained_backbone(DINO, None)
    layer = nn.Linear(384, len(source.classes) if len(source.classes) > 2 else 1)

    def attached() -> dhd.Model:
        settings = {key: getattr(inputs, key) for key in ("size", "interpolation", "mean", "std", "transparency")}
        return dhd.attach(backbone, layer, classes=source.classes, **settings)

    embeddings = Embedder(attached().encoder).embed(source.images)
    fitted = LogisticRegression(max_iter=1000).fit(embeddings.numpy(), source.indices(source.classes))
    layer.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
    return attached()


def _adapted(model: dhd.Model, images: ImageSet, seed: int, as_a_stream: bool) -> dhd.Model:
    if not as_a_stream:
        return dhd.adapt(model, images, seed=seed)
    stream = dhd.Stream(model, seed=seed)
    stream.step(images)
    return stream.result()


def _groups(start: str) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    if start == "linear":
        yield from (("Office-31", list(OFFICE_TASKS)), ("The real pairs", list(REAL_TASKS)))
        return
    real = {pair: [("", f"{pair}/{name}") for name in names.split()] for pair, names in PAIRS.items()}
    yield "Office-31, waste and aerial", [*(("", name) for name in _OFFICE), *real["waste"], *real["aerial"]]
    yield "Solar", real["solar"]


def _scores(model: dhd.Model, target: LabelledImages, source: LabelledImages | None) -> list[float]:
    scores = model.evaluate(target)
    return [scores.accuracy, scores.mean_class_accuracy, model.evaluate(source).accuracy if source else np.nan]


def _row(name: str, by_seed: np.ndarray, verdicts: str) -> str:
    means, spreads = 100 * by_seed.mean(0), 100 * by_seed.std(0)
    cells = (
        "" if np.isnan(mean) else f"{mean:.1f}" + f" ± {spread:.1f}" * (column % 2)
        for column, (mean, spread) in enumerate(zip(means, spreads, strict=True))
    )
    return f"| {name} | {' | '.join(cells)} | {verdicts} |"


if __name__ == "__main__":
    typer.run(main)
