"""Carrying out and scoring the runs of a comparison."""

import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cache

import torch

from dhd import processes
from dhd.comparing.kept_runs import KeptRuns, Record, code_identity
from dhd.comparing.plan import Entry
from dhd.data import ImageSet, LabelledImages
from dhd.errors import DhdError
from dhd.labelling.hearing import probe_size
from dhd.model.embedder import Embedder
from dhd.model.model import Model
from dhd.model.tuning import Tuning
from dhd.scores.bnm import bnm
from dhd.scores.im_score import im_score
from dhd.scores.snd import snd
from dhd.training.identity import data_identity, labelled_identity, model_identity
from dhd.training.runtime import Runtime


@dataclass(frozen=True)
class Contest:
    """What every run starts from and is scored on. Each set of images is in the order of its content."""

    model: Model
    target: ImageSet
    source: LabelledImages | None
    labelled: LabelledImages | None
    source_test: LabelledImages | None
    tuning: Tuning
    runtime: Runtime
    adapt: Callable[..., Model]
    stream: Callable[..., Model]

    def identity(self) -> dict[str, object]:
        """All that decides the scores of every run. The replayed source is apart, since some methods ignore it."""
        return {
            **{"model": model_identity(self.model), "history": self.model.history, "tuning": self.tuning.value},
            **{"target": data_identity(self.target), "device": self.runtime.device.type},
            **{"labelled": labelled_identity(self.labelled), "source test": labelled_identity(self.source_test)},
            "precision": self.runtime.precision,
        }

    def scores(self, model: Model) -> Record:
        """What any model's predictions show."""
        probabilities = self._probabilities(model)
        record = {"im": im_score(probabilities), "bnm": bnm(probabilities), "snd": snd(probabilities)}
        if self.labelled is not None:
            scores = model.evaluate(self.labelled, **self.runtime.keywords)
            record |= {"accuracy": scores.accuracy, "mean_class_accuracy": scores.mean_class_accuracy}
        if self.source_test is not None:
            record["source_accuracy"] = model.evaluate(self.source_test, **self.runtime.keywords).accuracy
        return record

    def result(self, entry: Entry, seed: int, kept: KeptRuns, resume: bool) -> Record:
        """A run's record: the kept one with `resume`, and else a new one."""
        identity = {
            **{"method": entry.method, "code": code_identity(entry.recipe), "seed": seed},
            # Steps that were not asked for are cut down on a small target.
            **{"settings": asdict(entry.schedule), "steps given": "steps" in entry.changes},
            "source": labelled_identity(self.source if entry.replays_source else None),
        }
        if resume and identity["code"] and (record := kept.recall(identity)):
            return record
        if processes.rank() == 0:
            print(f"Running {entry.title} with seed {seed}.", file=sys.stderr)
        self._prepare(entry)
        try:
            record = self._run(entry, seed)
        except DhdError as error:
            # One method that diverges is a result, and no reason to give up the others.
            warnings.warn(f"{entry.title} failed with seed {seed}. {error}", stacklevel=3)
            return {"error": str(error)}
        kept.keep(identity, record)
        return record

    def _probabilities(self, model: Model) -> torch.Tensor:
        probe = self.target.subset(range(min(len(self.target), probe_size(len(model.classes)))))
        return torch.from_numpy(model.predict(probe, **self.runtime.keywords).probabilities)

    def _prepare(self, entry: Entry) -> None:
        """Do the work that all runs share, or else the first one's time would include it."""
        if not (self.tuning.moves_backbone or entry.streams):
            reached = range(min(len(self.target), entry.schedule.steps * entry.schedule.target_batch))
            embedder = Embedder(self.model.encoder, precision=self.runtime.precision)
            embedder.prepare(self.target.subset(reached))
            if self.source is not None and entry.replays_source:
                embedder.prepare(self.source.images)
        _warm_up(self.runtime.device)

    def _run(self, entry: Entry, seed: int) -> Record:
        """Adapt and score. Under `before` are the verdict's figures for the model that went in. A stream has none."""
        started = time.perf_counter()
        adapted = (self.stream if entry.streams else self.adapt)(
            self.model, self.target, method=entry.method, settings=entry.changes, seed=seed,
            source=self.source if entry.replays_source else None, fine_tune=self.tuning is Tuning.FINE_TUNED,
            **self.runtime.keywords,
        )  # fmt: skip
        seconds, verdict = time.perf_counter() - started, adapted.verdict
        if verdict is None:
            before, after = (self._probabilities(model).argmax(1) for model in (self.model, adapted))
            outcome, changed = adapted.history[-1]["outcome"], float((before != after).float().mean())
            return {"outcome": outcome, "changed": changed, "seconds": seconds, **self.scores(adapted)}
        found = {"outcome": verdict.outcome, "changed": verdict.changed, "seconds": seconds, **self.scores(adapted)}
        if checks := verdict.source_accuracy:
            found |= {"check_accuracy": checks.after, "before": {"check_accuracy": checks.before}}
        return found


@cache
def _warm_up(device: torch.device) -> None:
    """A process's first optimiser step takes seconds, in which torch imports its compiler and starts the device."""
    weight = torch.zeros(1, device=device, requires_grad=True)
    weight.sum().backward()
    torch.optim.AdamW([weight]).step()
