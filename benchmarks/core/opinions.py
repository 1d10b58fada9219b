"""The opinion alone, from stored embeddings: what each start's witnesses say, and what `infer` makes of that."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from torch import Tensor

from benchmarks.core.tasks import (
    OFFICE,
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
from dhd.model.embedder import Embedder
from dhd.model.encoder import Encoder
from dhd.model.profile import ClassStatistics
from dhd.model.witnesses import BESIDE_AN_ADVISER
from dhd.opinion.infer import graded
from dhd.opinion.witness import Witness
from dhd.scores.logistic import fit_logistic

STARTS = "trained", "checkpoint", "table"
Blocks = tuple[float, ...]


@dataclass(frozen=True)
class Case:
    """A target in one shape, with its true `labels`, its start's own `answers`, and rough `shares`."""

    task: Task
    start: str
    shape: str
    seed: int
    witnesses: list[Witness]
    labels: Tensor
    answers: Tensor
    shares: Tensor


@cache
def embeddings(data: Path, task: Task, side: str, encoder: Encoder) -> Tensor:
    return Embedder(encoder).embed(task.open(data, side).images)


@cache
def resnet(data: Path) -> Encoder:
    return checkpoint(TASKS[0].open(data, TASKS[0].source), 0).encoder


def witnesses(data: Path, task: Task, start: str, seed: int, blocks: Blocks) -> list[Witness]:
    """For the whole target. DINOv2's embedding has those weights for its `blocks`."""
    known = labels_of(task.open(data, task.source))
    classes, strong = int(known.max()) + 1, Witness(None, embeddings(data, task, task.target, dino()), blocks)
    assert strong.space is not None
    if start == "trained":
        kept = torch.randperm(len(known), generator=torch.Generator().manual_seed(seed))[: 9 * len(known) // 10]
        source, emphasis = (
            embeddings(data, task, task.source, dino())[kept],
            torch.tensor(blocks).repeat_interleave(384),
        )
        standardise = ClassStatistics.measure(source, known[kept], classes).standardiser(emphasis)
        return [
            Witness(
                fit_logistic(standardise(source), known[kept], classes)(standardise(strong.space)), strong.space, blocks
            )
        ]
    source, target = (embeddings(data, task, side, resnet(data)) for side in (task.source, task.target))
    half, layer = halves(len(known), seed)[0], torch.nn.Linear(source.shape[1], classes).requires_grad_(False)
    fit_last_layer(layer, source[half], known[half])
    return [Witness(layer(target), target, (BESIDE_AN_ADVISER,)), strong]


def cases(data: Path, seeds: int, blocks: Blocks, starts: tuple[str, ...] = STARTS) -> Iterator[Case]:
    """Office-31 is whole, trained and has one seed, since its largest target takes as long as all the others."""
    for task in (*TASKS, *OFFICE_TASKS):
        labels, office = labels_of(task.open(data, task.target)), task.pair == OFFICE
        for seed in range(1 if office else seeds):
            for start in starts[:1] if office else starts:
                whole = witnesses(data, task, start, seed, blocks)
                # Long tails do most of the harm and vary most, so the choice sees two more draws.
                for shape in SHAPES[:1] if office else (*SHAPES, "second tail", "third tail"):
                    rows = shaped(task, labels, shape, seed)
                    seen = [seen_as(one, rows) for one in whole]
                    logits = seen[0].scores
                    if start == "table":  # The checkpoint's labels alone.
                        said = (torch.nn.functional.one_hot(logits.argmax(1), logits.shape[1]) + 0.002).log()
                        seen = [Witness(graded(said, seen[1:])), *seen[1:]]
                    shares = rough_shares(labels[rows], logits.shape[1], seed)
                    yield Case(task, start, shape, seed, seen, labels[rows], logits.argmax(1), shares)


def seen_as(witness: Witness, rows: object) -> Witness:
    """Its view of some `rows`."""
    return Witness(*(None if part is None else part[rows] for part in (witness.scores, witness.space)), witness.weights)
