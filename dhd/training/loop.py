"""The one training loop."""

import math
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Protocol

import torch

from dhd import processes
from dhd.data.batches.batch import Feed
from dhd.devices import random_state, seeded, set_random_state
from dhd.methods.base import Method, Stage
from dhd.progress import track
from dhd.scores.outputs import Outputs
from dhd.training.checkpoint import State
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

Curves = dict[str, list[tuple[int, float]]]
"""Values by name, each as (step, value) pairs."""

# Reading a loss makes the host wait for a GPU, so it is done only this often.
_CHECK_EVERY = 25


class Judge(Protocol):
    """Looks at the weights `pauses` times, at even intervals and last at the end."""

    pauses: int

    def consider(self, step: int) -> None: ...
    def state_dict(self) -> State: ...
    def load_state_dict(self, state: State) -> None: ...


def fit(
    method: Method,
    feed: Feed,
    runtime: Runtime,
    description: str,
    *,
    observe: Callable[[], Outputs] | None = None,
    judge: Judge | None = None,
) -> Curves:
    """Train `method` on `feed`, leave it in eval mode, and return its losses over time.

    `observe` gives the outputs that the method's `refresh` gets. It and `judge` run in eval mode.
    """
    run = _Run(method, feed, runtime, observe, judge)
    if saved := runtime.journal.recall():
        run.load_state_dict(saved)
    for step in track(range(run.done, method.schedule.steps), description):
        run.take(step)
        runtime.journal.note(run.state_dict)
    runtime.journal.finish(run.state_dict)
    method.eval().zero_grad()
    return run.curves


@dataclass(frozen=True)
class _Span:
    """The steps that one stage gets."""

    stage: Stage
    steps: range

    def refreshes_at(self, step: int) -> bool:
        times = self.stage.refreshes
        return step - self.steps.start in {len(self.steps) * index // times for index in range(times)}


def _spans(stages: Sequence[Stage], steps: int) -> list[_Span]:
    """The first stage always gets a step, and a later one none if the run is too short."""
    shares = list(accumulate(stage.share for stage in stages))
    ends = [max(1, round(steps * share / shares[-1])) for share in shares]
    spans = (_Span(stage, range(*ends)) for stage, *ends in zip(stages, [0, *ends], ends, strict=False))
    return [span for span in spans if span.steps]


class _Run:
    def __init__(
        self, method: Method, feed: Feed, runtime: Runtime, observe: Callable[[], Outputs] | None, judge: Judge | None
    ) -> None:
        schedule, pauses = method.schedule, judge.pauses if judge else 1
        self._method, self._origin, self._runtime = method.to(runtime.device), feed.origin, runtime
        self._observe, self._judge = observe, judge
        self._batches = feed.batches(schedule.source_batch, schedule.target_batch, runtime.device)
        self._spans = _spans(method.stages(), schedule.steps)
        self._pause_at = {math.ceil(schedule.steps * (index + 1) / pauses) for index in range(pauses)}
        self._trainer: Trainer | None = None
        self.done = 0
        self.curves: Curves = {}

    def take(self, step: int) -> None:
        method = self._method
        span = next(span for span in self._spans if step in span.steps)
        method.stage = span.stage.name
        if self._observe and span.refreshes_at(step):
            self._pause()
            method.refresh(self._observe().to(self._runtime.device))
            method.train()
        if step == span.steps.start:
            method.begin()
            self._trainer = Trainer(method.train(), self._runtime)
        assert self._trainer is not None
        if not method.converged:
            batch = next(self._batches)
            with self._own_randomness():
                self._trainer.step(batch, method.schedule.rate(step - span.steps.start, len(span.steps)))
        self.done = step + 1
        if self.done % _CHECK_EVERY == 0 or self.done in self._pause_at or self.done == span.steps.stop:
            for name, mean in self._trainer.mean_losses(f"{self._origin}: by step {self.done}").items():
                self.curves.setdefault(name, []).append((self.done, mean))
        if self.done in self._pause_at:
            self._pause()
            if self._judge:
                self._judge.consider(self.done)
            method.train()

    def state_dict(self) -> State:
        unfinished = self._trainer if self.done < self._method.schedule.steps else None
        return {
            "done": self.done,
            "method": self._method.progress(),
            "trainer": unfinished.state_dict() if unfinished else None,
            "batches": self._batches.state_dict(),
            "judge": self._judge.state_dict() if self._judge else None,
            "curves": self.curves,
            "random": random_state(self._runtime.device),
        }

    def load_state_dict(self, state: State) -> None:
        self.done, self.curves = state["done"], state["curves"]
        for span in self._spans:
            if span.steps.start < self.done:
                self._method.stage = span.stage.name
                self._method.begin()
        self._method.eval()
        if self._judge:
            self._judge.load_state_dict(state["judge"])
        self._method.resume(state["method"])
        if state["trainer"]:
            self._trainer = Trainer(self._method.train(), self._runtime)
            self._trainer.load_state_dict(state["trainer"])
        self._batches.load_state_dict(state["batches"])
        set_random_state(state["random"], self._runtime.device)

    def _pause(self) -> None:
        """Each process has batch norm statistics of its own, and all must judge the same network."""
        processes.follow_first(self._method.eval().network.buffers())

    def _own_randomness(self) -> AbstractContextManager[None]:
        """Processes draw their batches from one shared sequence, and must not augment them alike."""
        if processes.count() == 1:
            return nullcontext()
        return seeded(int(torch.randint(2**62, ())) + processes.rank(), self._runtime.device)
