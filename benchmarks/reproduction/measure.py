"""Carrying out one run. Target labels only score: `adapt` gets the images alone."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

import dhd
from benchmarks.accuracy.domains import shuffled, split_fifth
from benchmarks.reproduction.central_claim import discrepancies
from benchmarks.reproduction.domains import DIGITS, domain
from benchmarks.reproduction.presets import Preset
from benchmarks.reproduction.studies import DISCREPANCY, UNADAPTED, UNLIMITED, Run
from dhd.data import LabelledImages
from dhd.data.samples import in_content_order
from dhd.devices import seeded
from dhd.methods import method_named
from dhd.methods.settings import Regime
from dhd.model.memory import first_of_each_class
from dhd.training.runtime import Runtime
from dhd.workflows.source_heads import HeadPlan, fit_source_heads

Record = dict[str, Any]

# Runs come in the order of their source models, so each is read once.
_load = lru_cache(maxsize=1)(dhd.load)


@dataclass(frozen=True)
class Bench:
    """Where the data and the source models are, and how to run."""

    data: Path
    results: Path
    preset: Preset
    device: str

    def settings(self, run: Run) -> dict[str, Any]:
        """All of the method's settings, by which a kept run shows that a default has changed since."""
        if run.recipe.method in (UNADAPTED, DISCREPANCY):
            return {}
        regime = Regime.of(run.task[0] not in DIGITS, self.preset.fine_tune)
        return asdict(method_named(run.recipe.method).Settings.defaults(regime).updated(self._changes(run)))

    def measure(self, run: Run) -> Record:
        """The figure that the run's study shows."""
        source, target = (domain(self.data, name) for name in run.task)
        source, held = split_fifth(source, run.seed) if run.forgetting else (source, None)
        model = self._source_model(run, source)
        if run.recipe.method == DISCREPANCY:
            return discrepancies(model, source, target.images, run.seed, Runtime.choose(self.device))
        adapted = model if run.recipe.method == UNADAPTED else self._adapt(run, model, source, target)
        if held is not None:
            return {"forgetting": self._accuracy(model, held) - self._accuracy(adapted, held)}
        return {"accuracy": self._accuracy(adapted, domain(self.data, run.task[1], "test"))}

    def _accuracy(self, model: dhd.Model, data: LabelledImages) -> float:
        return model.evaluate(data, device=self.device).accuracy

    def _changes(self, run: Run) -> dict[str, Any]:
        return {**self.preset.settings_of(run.recipe.method), **run.recipe.settings}

    def _source_model(self, run: Run, source: LabelledImages) -> dhd.Model:
        preset, name = self.preset, run.task[0]
        # With dhd's defaults these are the accuracy benchmark's source models, under the same names.
        kind = preset.backbone(name) + f"-{preset.name}" * bool(preset.train)
        path = self.results / f"source_{kind}_{name}{'-four-fifths' * run.forgetting}_{run.seed}.dhd"
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                dhd.train(
                    source, backbone=preset.backbone(name), fine_tune=preset.fine_tune, seed=run.seed,
                    source_heads="dann,cdan" if name in DIGITS else "margin", device=self.device, **preset.train,
                ).save(path)  # fmt: skip
        return _load(path)

    def _adapt(self, run: Run, model: dhd.Model, source: LabelledImages, target: LabelledImages) -> dhd.Model:
        recipe, replayed = run.recipe, None
        if recipe.memory is not None:
            replayed = source if recipe.memory == UNLIMITED else drawn(source, int(recipe.memory), run.seed)
        if replayed is not None or self.preset.whole_memory:
            # A check image is never replayed, and the paper has none.
            model = replace(model, memory=replace(model.memory, check=torch.zeros_like(model.memory.check)))
        if recipe.head is not None:
            model = self._with_source_head(model, source, HeadPlan((), *recipe.head), run.seed)
        return dhd.adapt(
            model, target.images, method=recipe.method, settings=self._changes(run), seed=run.seed, source=replayed,
            fine_tune=self.preset.fine_tune, device=self.device,
        )  # fmt: skip

    def _with_source_head(self, model: dhd.Model, source: LabelledImages, plan: HeadPlan, seed: int) -> dhd.Model:
        runtime, source = Runtime.choose(self.device), in_content_order(source)
        model, labels = model.copy_to(runtime.device), torch.from_numpy(source.indices(model.classes))
        embeddings = model.encoder.embed(source.images, cached=model.encoder.pretrained)
        with seeded(seed, runtime.device):
            model.source_head, _ = fit_source_heads(model.network, embeddings, labels, plan, "the source", runtime)
        return model


def drawn(source: LabelledImages, count: int, seed: int) -> LabelledImages:
    """`count` random images a class, or all of a smaller class. A larger draw holds every smaller one."""
    source = shuffled(source, seed)
    labels = torch.from_numpy(source.indices(source.classes))
    return source.subset(
        first_of_each_class(labels, torch.full((len(source.classes),), count)).nonzero()[:, 0].tolist()
    )
