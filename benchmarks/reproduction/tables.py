"""Finished runs as Markdown tables. A cell is the mean and the standard deviation over seeds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from operator import itemgetter

import numpy as np

from benchmarks.reproduction.central_claim import ESTIMATORS, READINGS
from benchmarks.reproduction.domains import DIGITS, Task, title
from benchmarks.reproduction.measure import Record
from benchmarks.reproduction.studies import Run, Study

Rows = Iterator[list[str]]

_THEORY = {
    "source_margin_error": "Source margin error",
    "epsilon_s": "ε_s",
    "epsilon_t": "ε_t",
    "source_coefficient": "Source coefficient",
    "target_coefficient": "Target coefficient",
}


@dataclass(frozen=True)
class Results:
    """A study's finished runs."""

    study: Study
    seeds: int
    recall: Callable[[Run], Record | None]

    def by_seed(self, row: str, tasks: Sequence[Task], figure: Callable[[Record], float]) -> np.ndarray:
        """The mean over `tasks`, for each seed that has finished all of them."""
        records = ([self.recall(self.study.run(row, task, seed)) for task in tasks] for seed in range(self.seeds))
        return np.array([np.mean([figure(one) for one in found]) for found in records if all(found)])

    def percent(self, row: str, tasks: Sequence[Task]) -> np.ndarray:
        """The same for the study's own figure."""
        return 100 * self.by_seed(row, tasks, itemgetter(self.study.figure))

    @property
    def tasks(self) -> list[Task]:
        """Those with any finished run."""
        runs = list(self.study.runs(self.seeds))
        return [task for task in self.study.tasks if any(self.recall(run) for run in runs if run.task == task)]

    def cell(self, values: np.ndarray, form: str = ".1f") -> str:
        """One that lacks a seed says so."""
        if not len(values):
            return ""
        spread = f" ± {values.std(ddof=1):{form}}" if len(values) > 1 else ""
        return f"{values.mean():{form}}{spread}" + f" ({len(values)} of {self.seeds} seeds)" * (
            len(values) < self.seeds
        )


def tables(results: Results, caption: str) -> Iterator[str]:
    """The lines of a study's tables. `caption` names the backbone for photographs."""
    study = results.study
    photos = any(source not in DIGITS for source, _ in results.tasks)
    yield from ("", f"### {study.title}{f' ({caption})' * photos}")
    for make in (_estimates, _distances, _theory) if study.figure == "discrepancy" else (_beside_published,):
        header, *rows = make(results)
        yield ""
        yield from (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def _beside_published(results: Results) -> Rows:
    study, tasks = results.study, results.tasks
    columns = {title(task): [task] for task in tasks} | ({} if tasks[0][0] in DIGITS else {"Mean": tasks})
    yield [f"{study.figure.capitalize()}, %", *columns]
    for row in study.rows:
        cells = [results.cell(results.percent(row, chosen)) for chosen in columns.values()]
        if row in study.published:
            theirs = dict(zip(study.tasks, study.published[row], strict=True))
            means = (np.mean([theirs[task] for task in chosen]) for chosen in columns.values())
            cells = [f"{cell} *({mean:.1f})*".strip() for cell, mean in zip(cells, means, strict=True)]
        yield [row, *cells]


def _estimates(results: Results) -> Rows:
    """A cell is the memory's estimate, the full source's, and the memory's head read on the full source."""
    yield ["Memory / full source / transferred", *ESTIMATORS]

    def cell(row: str, task: Task, estimator: str) -> str:
        values = (
            results.by_seed(row, [task], lambda one, key=key: one["estimates"][estimator][key]) for key in READINGS
        )
        return " / ".join(f"{one.mean():.2f}" for one in values)

    for name, row, task in _moments(results):
        yield [name, *(cell(row, task, estimator) for estimator in ESTIMATORS)]


def _distances(results: Results) -> Rows:
    yield ["Distance of the memory's estimate from the full source's", *ESTIMATORS]

    def cell(row: str, task: Task, estimator: str) -> str:
        def distance(record: Record) -> float:
            return abs(record["estimates"][estimator]["memory"] - record["estimates"][estimator]["full"])

        return results.cell(results.by_seed(row, [task], distance), ".3f")

    for name, row, task in _moments(results):
        yield [name, *(cell(row, task, estimator) for estimator in ESTIMATORS)]


def _theory(results: Results) -> Rows:
    """The coefficients differ by orders of magnitude between seeds, so these are medians."""
    yield ["Median", *_THEORY.values()]
    for name, row, task in _moments(results):
        values = (results.by_seed(row, [task], lambda one, key=key: one["theory"][key]) for key in _THEORY)
        yield [name, *(f"{np.median(one):.3g}" for one in values)]


def _moments(results: Results) -> Iterator[tuple[str, str, Task]]:
    for task, row in product(results.tasks, results.study.rows):
        if len(results.by_seed(row, [task], len)):
            yield f"{title(task)}, {row}", row, task
