"""Carrying out one stream. Labels put the awkward streams in order, and score."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock

import dhd
from benchmarks.accuracy.domains import DIGITS, domain, shuffled
from benchmarks.accuracy.studies import DEFAULT
from benchmarks.streams.studies import Run
from dhd.data import ImageSet, LabelledImages
from dhd.model.embedder import Embedder

_EXTRA_SOURCE_IMAGES, _BRIEF_SOURCE_IMAGES = 2000, 600


def look_up(stream: dhd.Stream, embeddings: dict[bytes, torch.Tensor]) -> None:
    """Have `stream` look up a frozen backbone's embeddings, which it otherwise computes and never stores.

    The weights and predictions are the same, and a run takes seconds. Its drift means nothing.
    """

    def once(images: ImageSet) -> tuple[torch.Tensor, torch.Tensor]:
        rows = torch.stack([embeddings[images.digest(index)] for index in range(len(images))])
        return torch.zeros(len(rows), 32, 32, 3, dtype=torch.uint8), rows

    stream._session.embedder.once = once


def measure(run: Run, data: Path, results: Path) -> dict[str, Any]:
    """Stream once, and score online, in one pass, and on the source."""
    model, parts = _source_model(run, data, results), _parts(run, data)
    sources = [shuffled(domain(data, name), run.seed, _EXTRA_SOURCE_IMAGES // len(run.sources)) for name in run.sources]
    options = {"method": run.method, "settings": run.settings, "source": sources, "seed": run.seed, "device": "cpu"}
    stream = dhd.Stream(model, **options)
    if looks_up := model.encoder.pretrained and run.method != "tent":
        known = (_embeddings(model, part.images) for part in parts)
        look_up(stream, {digest: row for rows in known for digest, row in rows.items()})
    started = time.process_time()
    for part in parts:
        for first in range(0, len(part.labels), run.batch):
            batch = part.subset(range(len(part.labels))[first : first + run.batch])
            stream.step(batch.images, batch.labels)
    seconds = time.process_time() - started
    assert stream.scores is not None
    result = stream.result()
    record = {"run": asdict(run), **asdict(stream.scores), "outcome": result.history[-1]["outcome"]}
    if not looks_up:
        record["images_per_second"] = stream.images / seconds
    if run.final:
        again = [stream.evaluate(part) for part in parts]
        record["one_pass_accuracy"] = sum(one.accuracy * one.n for one in again) / stream.images
        lower = min(record["online_accuracy"], record["one_pass_accuracy"])
        record["worst_change"] = lower - record["unadapted_accuracy"]
    if run.final and run.source in DIGITS and run.most is None:
        before, after = (one.evaluate(domain(data, run.source, "test")).accuracy for one in (model, result))
        record["forgotten"] = before - after
    return record


def _parts(run: Run, data: Path) -> list[LabelledImages]:
    """One domain after another, each in its order."""
    parts = []
    for name in run.target.split("+"):
        # Every order holds the same images.
        part = shuffled(shuffled(domain(data, name), 0, run.most), run.seed if run.order is None else run.order)
        if run.by_class:
            rank = {
                label: place for place, label in enumerate(np.random.default_rng(run.seed).permutation(part.classes))
            }
            part = part.subset(np.argsort([rank[label] for label in part.labels], kind="stable"))
        parts.append(part)
    return parts


def _source_model(run: Run, data: Path, results: Path) -> dhd.Model:
    name, source, settings = run.source.replace("/", "-"), domain(data, run.source), {}
    if run.source_steps:
        name, settings = f"{name}-{run.source_steps}-steps", {"steps": run.source_steps}
        source = shuffled(source, run.seed, _BRIEF_SOURCE_IMAGES)
    path = results / f"source_{run.backbone.split('/')[-1]}_{name}_{run.seed}.dhd"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            backbone = None if run.backbone == DEFAULT else run.backbone
            dhd.train(source, backbone=backbone, seed=run.seed, settings=settings).save(path)
    return dhd.load(path)


def _embeddings(model: dhd.Model, images: ImageSet) -> dict[bytes, torch.Tensor]:
    return dict(zip(map(images.digest, range(len(images))), Embedder(model.encoder).embed(images), strict=True))
