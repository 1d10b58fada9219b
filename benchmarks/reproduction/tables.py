"""Finished runs as Markdown tables. A cell is the mean and the standard deviation over seeds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from benchmarks.reproduction.central_claim import ESTIMATORS
from benchmarks.reproduction.domains import DIGITS, OFFICE_31_TASKS, Task, title
from benchmarks.reproduction.measure import Record
from benchmarks.reproduction.studies import DISCREPANCY, Run, Study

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
    for make in (_estimates, _theory) if study.figure == "discrepancy" else (_beside_published,):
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


def _groups(results: Results) -> dict[str, Sequence[Task]]:
    digits = {title(task): [task] for task in results.tasks if task[0] in DIGITS}
    return digits | ({"Office-31": OFFICE_31_TASKS} if set(results.tasks) & set(OFFICE_31_TASKS) else {})


def _estimates(results: Results) -> Rows:
    columns: dict[str, Callable[[dict[str, float]], float]] = {
        "From the memory": itemgetter("memory"),
        "From the full source": itemgetter("full"),
        "Distance": lambda one: abs(one["memory"] - one["full"]),
        "Overfit": lambda one: one["memory"] - one["transferred"],
    }
    yield ["Task", "Estimator", *columns]

    def cell(tasks: Sequence[Task], estimator: str, figure: Callable[[dict[str, float]], float]) -> str:
        return results.cell(results.by_seed(DISCREPANCY, tasks, lambda one: figure(one["estimates"][estimator])), ".3f")

    for name, tasks in _groups(results).items():
        for estimator in ESTIMATORS:
            yield [name, estimator, *(cell(tasks, estimator, figure) for figure in columns.values())]


def _theory(results: Results) -> Rows:
    yield ["Task", *_THEORY.values()]

    def cell(tasks: Sequence[Task], key: str) -> str:
        return results.cell(results.by_seed(DISCREPANCY, tasks, lambda one: one["theory"][key]), ".3g")

    for name, tasks in _groups(results).items():
        yield [name, *(cell(tasks, key) for key in _THEORY)]
