"""The whole product on the real shifts. Each pair runs with the constants that the other pairs chose."""

import json
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from filelock import FileLock, Timeout
from sklearn.linear_model import LogisticRegression

import dhd
from benchmarks import results
from benchmarks.core import labels
from benchmarks.core.tasks import (
    OFFICE_TASKS,
    SHAPES,
    TASKS,
    Task,
    checkpoint,
    dino,
    fit_last_layer,
    halves,
    labels_of,
    rough_shares,
    shaped,
)
from benchmarks.domains import domain
from dhd.data import LabelledImages
from dhd.model.backbones import DEFAULT_PRETRAINED, pretrained_backbone
from dhd.model.embedder import Embedder
from dhd.opinion.constants import Constants
from dhd.training.runtime import Runtime

Run = dict[str, Any]
DIGITS = [Task("digits", *sides) for sides in (("mnist", "usps"), ("usps", "mnist"), ("mnist", "mnistm"))]


def _score(model: dhd.Model, images: LabelledImages) -> list[float]:
    found = dhd.predict(model, images.images)
    right, names = np.equal(found.labels, images.labels), np.array(images.labels)
    return [round(100 * right.mean(), 1), round(100 * np.mean([right[names == one].mean() for one in set(names)]), 1)]


def _compared(model: dhd.Model, adapted: dhd.Model, images: LabelledImages, **more: Any) -> Run:
    finding = adapted.verdict.findings[0].name if adapted.verdict else None
    told = {"outcome": adapted.history[-1]["outcome"], "finding": finding}
    before = _score(model, images)
    return {
        "before": before,
        "after": _score(adapted, images) if adapted.history[-1]["step"] else before,
        **told,
        **more,
    }


def _shapes(
    data: Path, task: Task, seed: int, shapes: tuple[str, ...] = SHAPES
) -> Iterator[tuple[str, LabelledImages]]:
    target = task.open(data, task.target)
    return ((shape, target.subset(shaped(task, labels_of(target), shape, seed))) for shape in shapes)


@lru_cache(1)
def _trained(data: Path, task: Task, seed: int) -> dhd.Model:
    return dhd.train(task.open(data, task.source), backbone=DEFAULT_PRETRAINED, seed=seed)


def _linear(data: Path, task: Task, seed: int) -> dhd.Model:
    """Somebody's last layer on DINOv2's class token, attached with no source image."""
    source, (backbone, _, inputs) = task.open(data, task.source), pretrained_backbone(DEFAULT_PRETRAINED, None)
    layer = torch.nn.Linear(384, len(source.classes))
    settings = {key: getattr(inputs, key) for key in ("size", "interpolation", "mean", "std", "transparency")}
    attached = partial(dhd.attach, backbone, layer, classes=source.classes, **settings)
    fit_last_layer(layer, Embedder(attached().encoder).embed(source.images), labels_of(source))
    model = attached()
    model.predicts_exactly = False  # So that scoring finds the stored embeddings.
    return model


def _twice(data: Path, task: Task, seed: int) -> dhd.Model:
    """Adapted to each half of its own source in turn, with no way out."""
    model, source = _trained(data, task, seed), task.open(data, task.source)
    for half in halves(len(source.labels), seed):
        model = dhd.adapt(model, source.subset(half).images, seed=seed, select=False, shares="source")
    return model


def _adapting(
    start: Callable[..., dhd.Model], data: Path, task: Task, seed: int, _: str, **options: Any
) -> Iterator[Run]:
    model = start(data, task, seed)
    for shape, target in _shapes(data, task, seed, SHAPES[:1] if task in OFFICE_TASKS else SHAPES):
        yield _compared(model, dhd.adapt(model, target.images, seed=seed, **options), target, shape=shape)


def _told(data: Path, task: Task, seed: int, _: str) -> Iterator[Run]:
    model = _trained(data, task, seed)
    for shape, target in _shapes(data, task, seed, SHAPES[:2]):
        shares = rough_shares(torch.from_numpy(target.indices(model.classes)), len(model.classes), seed).tolist()
        adapted = dhd.adapt(model, target.images, seed=seed, shares=dict(zip(model.classes, shares, strict=True)))
        yield _compared(model, adapted, target, shape=shape)


def _streams(data: Path, task: Task, seed: int, _: str) -> Iterator[Run]:
    model = _trained(data, task, seed)
    for shape, target in _shapes(data, task, seed, SHAPES[:1] if task in OFFICE_TASKS else SHAPES):
        stream, order = dhd.Stream(model, seed=seed), np.random.default_rng(seed).permutation(len(target.labels))
        # A stream keeps no features, so its first pass is answered from the stored ones here.
        embedder = Embedder(model.encoder)
        with patch.object(Embedder, "once", lambda _, images: (_blank(len(images)), embedder.embed(images))):  # noqa: B023
            stream.step(target.subset(order).images, target.subset(order).labels)
        assert stream.scores is not None
        yield _compared(
            model, stream.result(), target, shape=shape, online=round(100 * stream.scores.online_accuracy, 1)
        )


def _blank(count: int) -> torch.Tensor:
    return torch.zeros(count, 8, 8, 3, dtype=torch.uint8)


def _tuned(model: dhd.Model, target: LabelledImages, seed: int, precision: str) -> dhd.Model:
    """With "bf16" only the steps run in that, so that the witness's stored embeddings still serve."""
    with patch.object(Runtime, "autocast", lambda _: torch.autocast("cpu", enabled=precision == "bf16")):
        return dhd.adapt(model, target.images, seed=seed)


def _checkpoints(shapes: tuple[str, ...], data: Path, task: Task, seed: int, precision: str) -> Iterator[Run]:
    source = task.open(data, task.source)
    model, held = checkpoint(source, seed), source.subset(halves(len(source.labels), seed)[1])
    model.predicts_exactly = False
    for shape, target in _shapes(data, task, seed, shapes):
        adapted = _tuned(model, target, seed, precision)
        yield _compared(model, adapted, target, shape=shape, source=_compared(model, adapted, held))


def _unseen(data: Path, task: Task, seed: int, precision: str) -> Iterator[Run]:
    source, target = task.open(data, task.source), task.open(data, task.target)
    model, (seen, unseen) = checkpoint(source, seed), map(target.subset, halves(len(target.labels), seed))
    model.predicts_exactly = False
    adapted = _tuned(model, seen, seed, precision)
    held = source.subset(halves(len(source.labels), seed)[1])
    yield _compared(model, adapted, unseen, shape="unseen half", source=_compared(model, adapted, held))


def _resnet50(data: Path, task: Task, seed: int, _: str) -> Iterator[Run]:
    model, target = (
        checkpoint(task.open(data, task.source), seed, "resnet50.a1_in1k", 224, whole=True),
        task.open(data, task.target),
    )
    model.predicts_exactly = False
    yield _compared(model, dhd.adapt(model, target.images, seed=seed), target, shape="whole")


def _taught(data: Path, task: Task, seed: int, _: str) -> Iterator[Run]:
    """Fifty suggested labels, for a trained model, and for a checkpoint that moves onto DINOv2."""
    target, moved = task.open(data, task.target), checkpoint(task.open(data, task.source), seed)
    moved.predicts_exactly = False
    for start, model, backbone in ("trained", _trained(data, task, seed), None), ("moved", moved, DEFAULT_PRETRAINED):
        asked = set(dhd.suggest(model, target.images, 50, seed=seed))
        picked = np.array([target.images.name(index) in asked for index in range(len(target.labels))])
        given, others = target.subset(np.flatnonzero(picked)), target.subset(np.flatnonzero(~picked))
        adapted = dhd.adapt(model, target.images, learn_from=given, backbone=backbone, seed=seed)
        tokens = Embedder(dino()).embed(target.images)[:, :384].numpy()
        plain = LogisticRegression(max_iter=300).fit(tokens[picked], given.labels).score(tokens[~picked], others.labels)
        interval = np.round(adapted.verdict.accuracy_interval.after, 3).tolist()
        yield _compared(model, adapted, others, start=start, interval=interval, regression=round(100 * plain, 1))


def _digits(data: Path, task: Task, seed: int, _: str) -> Iterator[Run]:
    model = _digit_model(data, task.source, seed)
    adapted = dhd.adapt(model, domain(data, task.target).images, seed=seed)
    yield _compared(model, adapted, domain(data, task.target, "test"), shape="whole")


@lru_cache(2)
def _digit_model(data: Path, name: str, seed: int) -> dhd.Model:
    return dhd.train(domain(data, name), seed=seed)


STUDIES: dict[str, tuple[list[Task], Callable[..., Iterator[Run]]]] = {
    "trained": ([*TASKS, *OFFICE_TASKS], partial(_adapting, _trained)),
    "shares": (TASKS, _told),
    "no-source": (TASKS, partial(_adapting, _linear)),
    "twice": (TASKS, partial(_adapting, _twice)),
    "streams": ([*TASKS, *OFFICE_TASKS], _streams),
    "checkpoints": (TASKS, partial(_checkpoints, SHAPES[:1])),
    "unseen": (TASKS, _unseen),
    "resnet50": (OFFICE_TASKS, _resnet50),
    "digits": (DIGITS, _digits),
    "labels": (TASKS, labels.with_labels),
    "sittings": (TASKS, labels.sittings),
    "rare-class": (TASKS, labels.rare_class),
    "taught": (TASKS, _taught),
}


def left_out(pair: str) -> Constants:
    """The constants that the other pairs chose."""
    chosen = results.kept("opinion")["constants"]
    return Constants(**{name: value for name, value in chosen.get(pair, chosen["all"]).items() if name != "blocks"})


def run_task(name: str, data: Path, task: Task, seed: int, precision: str, work: Path) -> list[Run]:
    """Its runs, or none while another process is at them."""
    work.mkdir(parents=True, exist_ok=True)
    path = work / f"{name} {task} {seed}.json"
    offline, online = (patch(f"dhd.opinion.{module}.USUAL", left_out(task.pair)) for module in ("infer", "earlier"))
    try:
        with FileLock(path.with_suffix(".lock"), timeout=0), offline, online:
            if not path.exists():
                path.write_text(json.dumps(list(STUDIES[name][1](data, task, seed, precision))))
    except Timeout:
        return []
    return [{"task": str(task), "seed": seed, **run} for run in json.loads(path.read_text())]


def run_study(name: str, data: Path, seeds: int, precision: str, work: Path) -> dict[str, Any]:
    """Every run of one of the `STUDIES`."""
    tasks = STUDIES[name][0]
    return {
        "runs": [
            run for seed in range(seeds) for task in tasks for run in run_task(name, data, task, seed, precision, work)
        ]
    }
