"""One run, and the data and source model that it starts from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

import dhd
from benchmarks.domains import split_fifth
from benchmarks.papers.domains import Task, domain
from benchmarks.papers.protocols import Protocol
from dhd.data import LabelledImages
from dhd.training.runtime import Runtime

Figures = dict[str, Any]
UNADAPTED, DEFAULT, WHOLE = "unadapted", "double-head", "whole"

# Runs come in the order of their source models, so each is read once.
_load = lru_cache(maxsize=1)(dhd.load)


@dataclass(frozen=True)
class Recipe:
    """One row of a table.

    `memory` source images a class, or the `WHOLE` source, replace the model's own. `head` is the rate and the epochs
    of a new source head. A stream may replay other `sources`, and come sorted `by_class`.
    """

    method: str
    settings: Mapping[str, object] = field(default_factory=dict)
    memory: int | str | None = None
    head: tuple[float, int] | None = None
    remember: int = 0
    sources: tuple[str, ...] = ()
    by_class: bool = False

    def set(self, **settings: object) -> "Recipe":
        """The same with more settings."""
        return replace(self, settings={**self.settings, **settings})


@dataclass(frozen=True)
class Run:
    """One seed of one cell."""

    protocol: Protocol
    recipe: Recipe
    task: Task
    seed: int

    @property
    def settings(self) -> dict[str, Any]:
        """The changes to the method's defaults."""
        return {**self.protocol.settings, **self.recipe.settings}

    @property
    def source_seed(self) -> int:
        """That of its source model."""
        return 0 if self.protocol.one_source else self.seed


def fingerprint(*parts: object) -> str:
    """For a file's name, so that what was made in another way is not taken for this."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Bench:
    """Where the data and the source models are, and where to compute."""

    data: Path
    work: Path
    device: str = "auto"

    def runtime(self, run: Run) -> Runtime:
        """With the protocol's precision."""
        return Runtime.choose(self.device, run.protocol.precision)

    def source(self, run: Run) -> tuple[LabelledImages, LabelledImages]:
        """The source images to train on, and those to score: a fifth that is held out, or the test split."""
        whole = domain(self.data, run.task[0])
        if run.protocol.held_out:
            return split_fifth(whole, run.source_seed)
        return whole, domain(self.data, run.task[0], "test")

    def source_model(self, run: Run) -> dhd.Model:
        """Trained once, and kept."""
        protocol, name = run.protocol, run.task[0]
        made = fingerprint(replace(protocol, settings={}), run.source_seed)
        path = self.work / f"{protocol.name} {name} {made}.dhd"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                dhd.train(
                    self.source(run)[0], backbone=protocol.backbone, fine_tune=protocol.fine_tune,
                    seed=run.source_seed, **self.runtime(run).keywords, **protocol.train,
                ).save(path)  # fmt: skip
        model = _load(path)
        model.modules.to(self.runtime(run).device)
        return without_checks(model) if protocol.whole_memory else model


def without_checks(model: dhd.Model) -> dhd.Model:
    """A check image is never replayed, and the paper has none."""
    memory = replace(model.source.memory, check=torch.zeros_like(model.source.memory.check))
    return replace(model, source=replace(model.source, memory=memory))
