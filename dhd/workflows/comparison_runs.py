"""Carrying out and scoring the runs of a comparison."""

import time
from dataclasses import dataclass
from functools import cache

import torch

from dhd.data import ImageSet, LabelledImages
from dhd.diagnostics.bnm import bnm
from dhd.diagnostics.im_score import im_score
from dhd.diagnostics.snd import snd
from dhd.methods.settings import Regime
from dhd.model.model import Model
from dhd.training.runtime import Runtime
from dhd.training.selection import PROBE_IMAGES
from dhd.workflows.adapt import adapt
from dhd.workflows.comparison_plan import Entry
from dhd.workflows.identity import data_identity, model_identity
from dhd.workflows.kept_runs import Record


@dataclass(frozen=True)
class Contest:
    """What every run starts from and is scored on. Each set of images is in the order of its content."""

    model: Model
    target: ImageSet
    source: LabelledImages | None
    labelled: LabelledImages | None
    source_test: LabelledImages | None
    regime: Regime
    runtime: Runtime

    def identity(self) -> dict[str, object]:
        """All that decides the scores of every run. The replayed source is apart, since some methods ignore it."""
        return {
            **{"model": model_identity(self.model), "history": self.model.history, "regime": self.regime.value},
            **{"target": data_identity(self.target), "device": self.runtime.device.type},
            **{"labelled": labelled_identity(self.labelled), "source test": labelled_identity(self.source_test)},
            "precision": self.runtime.precision,
        }

    def scores(self, model: Model) -> Record:
        """What any model's predictions show."""
        probe, device = self.target.subset(range(min(len(self.target), PROBE_IMAGES))), str(self.runtime.device)
        probabilities = torch.from_numpy(model.predict(probe, device=device).probabilities)
        record = {"im": im_score(probabilities), "bnm": bnm(probabilities), "snd": snd(probabilities)}
        if self.labelled is not None:
            scores = model.evaluate(self.labelled, device=device)
            record |= {"accuracy": scores.accuracy, "mean_class_accuracy": scores.mean_class_accuracy}
        if self.source_test is not None:
            record["source_accuracy"] = model.evaluate(self.source_test, device=device).accuracy
        return record

    def prepare(self, entry: Entry) -> None:
        """Do the work that all runs share, or else the first one's time would include it."""
        if self.regime is Regime.FROZEN:
            reached = range(min(len(self.target), entry.schedule.steps * entry.schedule.target_batch))
            self.model.encoder.embed_together(self.target.subset(reached), cached=True)
            if self.source is not None and entry.replays_source:
                self.model.encoder.embed_together(self.source.images, cached=True)
        _warm_up(self.runtime.device)

    def run(self, entry: Entry, seed: int) -> Record:
        """Adapt and score. Under `before` are the verdict's figures for the model that went in."""
        started = time.perf_counter()
        adapted = adapt(
            self.model, self.target, method=entry.method, settings=entry.changes, seed=seed,
            source=self.source if entry.replays_source else None, fine_tune=self.regime is Regime.FINE_TUNED,
            device=str(self.runtime.device), precision=self.runtime.precision,
        )  # fmt: skip
        seconds, verdict = time.perf_counter() - started, adapted.verdict
        assert verdict is not None
        pairs = {"estimated_accuracy": verdict.estimated_accuracy, "check_accuracy": verdict.source_accuracy}
        return {
            **{"outcome": verdict.outcome, "changed": verdict.changed, "seconds": seconds, **self.scores(adapted)},
            **{name: pair.after for name, pair in pairs.items() if pair},
            "before": {name: pair.before for name, pair in pairs.items() if pair},
        }


@cache
def _warm_up(device: torch.device) -> None:
    """A process's first optimiser step takes seconds, in which torch imports its compiler and starts the device."""
    weight = torch.zeros(1, device=device, requires_grad=True)
    weight.sum().backward()
    torch.optim.AdamW([weight]).step()


def labelled_identity(data: LabelledImages | None) -> str | None:
    """Of the images and their labels."""
    return None if data is None else data_identity(data.images, list(data.labels))
