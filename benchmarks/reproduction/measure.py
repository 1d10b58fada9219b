"""Carrying out one run. Target labels only score: `adapt` gets the images alone."""

from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

import dhd
from benchmarks.accuracy.domains import shuffled, split_fifth
from benchmarks.reproduction.central_claim import discrepancies
from benchmarks.reproduction.domains import DIGITS, domain
from benchmarks.reproduction.frozen import FrozenRuns
from benchmarks.reproduction.presets import Preset
from benchmarks.reproduction.studies import UNADAPTED, UNLIMITED, Run
from dhd.data import LabelledImages
from dhd.data.batches.samples import in_content_order
from dhd.devices import seeded
from dhd.methods import method_named
from dhd.methods.settings import Schedule
from dhd.model.embedder import Embedder
from dhd.model.memory import first_of_each_class
from dhd.model.tuning import Tuning
from dhd.source.heads import HeadPlan, fit_source_heads
from dhd.training.runtime import Runtime

Record = dict[str, Any]

# Runs come in the order of their source models, so each is read once.
_load = lru_cache(maxsize=1)(dhd.load)


class Bench:
    """Where the data and the source models are, and how to run."""

    def __init__(self, data: Path, results: Path, preset: Preset, device: str) -> None:
        self.data, self.results, self.preset = data, results, preset
        self._runtime = Runtime.choose(device)
        self._device, self._frozen = str(self._runtime.device), FrozenRuns(self._runtime)

    def settings(self, run: Run) -> dict[str, Any]:
        """All of the method's settings, by which a kept run shows that a default has changed since."""
        return {} if run.recipe.method == UNADAPTED else asdict(self._schedule(run))

    def measure(self, run: Run) -> Record:
        """The figure that the run's study shows."""
        source, test = domain(self.data, run.task[0]), domain(self.data, run.task[1], "test")
        # With no shift, the target has to be other images than the source.
        target = test if run.task[0] == run.task[1] else domain(self.data, run.task[1])
        if run.figure == "forgetting":
            source, test = split_fifth(source, run.seed)
        model = self._source_model(run, source)
        adapted = model if run.recipe.method == UNADAPTED else self._adapt(run, model, source, target)
        if run.figure == "discrepancy":
            return discrepancies(model, adapted, source, target.images, run.seed, self._runtime)
        accuracy = self._accuracy(run, adapted, test)
        return {run.figure: accuracy if run.figure == "accuracy" else self._accuracy(run, model, test) - accuracy}

    def _regime(self, run: Run) -> Tuning:
        return Tuning.of(run.task[0] not in DIGITS, self.preset.fine_tune)

    def _changes(self, run: Run) -> dict[str, Any]:
        return {**self.preset.settings, **run.recipe.settings}

    def _schedule(self, run: Run) -> Schedule:
        return method_named(run.recipe.method).Settings.defaults(self._regime(run)).updated(self._changes(run))

    def _accuracy(self, run: Run, model: dhd.Model, data: LabelledImages) -> float:
        if self._regime(run) is Tuning.FROZEN:
            return self._frozen.accuracy(model, data)
        return model.evaluate(data, device=self._device).accuracy

    def _source_model(self, run: Run, source: LabelledImages) -> dhd.Model:
        preset, name = self.preset, run.task[0]
        kind = preset.backbone(name) + f"-{preset.name}"
        path = self.results / f"source_{kind}_{name}{'-four-fifths' * (run.figure == 'forgetting')}_{run.seed}.dhd"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                dhd.train(
                    source, backbone=preset.backbone(name), fine_tune=preset.fine_tune, seed=run.seed,
                    source_heads="dann,cdan" if name in DIGITS else "margin", device=self._device, **preset.train,
                ).save(path)  # fmt: skip
        model = _load(path)
        model.modules.to(self._runtime.device)
        return _without_checks(model) if preset.whole_memory else model

    def _adapt(self, run: Run, model: dhd.Model, source: LabelledImages, target: LabelledImages) -> dhd.Model:
        recipe, replayed = run.recipe, None
        if recipe.memory is not None:
            model = _without_checks(model)
            replayed = source if recipe.memory == UNLIMITED else drawn(source, int(recipe.memory), run.seed)
        if recipe.head is not None:
            model = self._with_source_head(model, source, HeadPlan((), *recipe.head), run.seed)
        if self._regime(run) is Tuning.FROZEN:
            return self._frozen.adapt(model, target.images, recipe.method, self._schedule(run), run.seed, replayed)
        return dhd.adapt(
            model, target.images, method=recipe.method, settings=self._changes(run), seed=run.seed, source=replayed,
            fine_tune=self.preset.fine_tune, witness="none", device=self._device,
        )  # fmt: skip

    def _with_source_head(self, model: dhd.Model, source: LabelledImages, plan: HeadPlan, seed: int) -> dhd.Model:
        source = in_content_order(source)
        labels = torch.from_numpy(source.indices(model.classes))
        embeddings = Embedder(model.encoder).embed(source.images)
        with seeded(seed, self._runtime.device):
            head, _ = fit_source_heads(model.network, embeddings, labels, plan, "the source", self._runtime)
        return replace(model, source=replace(model.source, source_head=head))


def _without_checks(model: dhd.Model) -> dhd.Model:
    """A check image is never replayed, and the paper has none."""
    return replace(
        model,
        source=replace(
            model.source, memory=replace(model.source.memory, check=torch.zeros_like(model.source.memory.check))
        ),
    )


def drawn(source: LabelledImages, count: int, seed: int) -> LabelledImages:
    """`count` random images a class, or all of a smaller class. A larger draw holds every smaller one."""
    source = shuffled(source, seed)
    labels = torch.from_numpy(source.indices(source.classes))
    return source.subset(
        first_of_each_class(labels, torch.full((len(source.classes),), count)).nonzero()[:, 0].tolist()
    )
