"""The tables of the two papers' pages. A cell is a mean over seeds, with any published figure in brackets."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from benchmarks import results
from benchmarks.page import Rows
from benchmarks.papers import published
from benchmarks.papers.domains import DIGIT_TASKS, OFFICE_31_TASKS, title

Run = dict[str, Any]
Figure = Callable[[Run], float]

_OFFICE, _DIGITS = [*map(title, OFFICE_31_TASKS)], [*map(title, DIGIT_TASKS[:2])]
_TARGET, _ONLINE, _ONE_PASS = map(itemgetter, ("target", "online", "one_pass"))


def runs(study: str, **wanted: object) -> list[Run]:
    """The stored ones that match."""
    return [run for run in results.kept(f"papers-{study}")["runs"] if wanted.items() <= run.items()]


def each(key: str, *studies: str) -> list[Any]:
    """The rows, tasks or seeds of these `studies`, in order."""
    return list(dict.fromkeys(run[key] for study in studies for run in runs(study)))


def cell(some: Sequence[Run], figure: Figure = _TARGET, spread: bool = True) -> str:
    """With the standard deviation of the seeds' means, if there are several."""
    seeds = {run["seed"] for run in some}
    means = [np.mean([figure(run) for run in some if run["seed"] == seed]) for seed in seeds]
    deviation = f" ± {np.std(means, ddof=1):.1f}" if spread and len(means) > 1 else ""
    return f"{np.mean(means):z.1f}{deviation}" if means else ""


def beside(ours: str, theirs: float | None) -> str:
    """A published figure follows ours, in brackets."""
    return ours if theirs is None else f"{ours} *({theirs:.1f})*"


def forgotten(study: str) -> Figure:
    """The points lost on the source, against the same seed's source model."""
    before = {(run["task"], run["seed"]): run["source"] for run in runs(study, row="Source only")}
    return lambda run: before[run["task"], run["seed"]] - run["source"]


def most_lost(run: Run) -> float:
    """The largest fall of any domain below the accuracy that it had when it was learnt."""
    after = run["accuracies"]
    return max(after[at][at] - later[at] for at in range(len(after)) for later in after[at + 1 :])


def _by_task(study: str, tasks: list[str], theirs: Mapping[str, Sequence[float]], figure: Figure = _TARGET) -> Rows:
    photos = tasks is _OFFICE
    yield "Method", *tasks, *["Mean"] * photos
    for row in each("row", study):
        given = theirs.get(row, [None] * len(tasks))
        cells = [cell(runs(study, row=row, task=task), figure, spread=not photos) for task in tasks]
        mean = beside(cell(runs(study, row=row), figure), np.mean(given) if row in theirs else None)
        if figure is _TARGET or row != "Source only":
            yield row, *map(beside, cells, given), *[mean] * photos


def _forgetting() -> Rows:
    return _by_task("forgetting", _OFFICE, published.OFFICE_31_FORGETTING, forgotten("forgetting"))


def _fine_tuned() -> Rows:
    tasks = each("task", "fine-tuned")
    yield "Method", *tasks, "Mean", "Forgotten"
    for row in each("row", "fine-tuned"):
        some = partial(runs, "fine-tuned", row=row)
        yield row, *(cell(some(task=task)) for task in tasks), cell(some()), cell(some(), forgotten("fine-tuned"))


def _sweep(heading: str, *studies: str) -> Rows:
    values = each("row", *studies)
    yield heading, *values
    for study in studies:
        for task in each("task", study):
            yield task, *(cell(runs(study, task=task, row=value)) for value in values)


def _source_head() -> Rows:
    pairs = [row.split() for row in each("row", "source-head")]
    rates, epochs = (list(dict.fromkeys(part)) for part in zip(*pairs, strict=True))
    yield "Rate, and epochs", *epochs
    yield from ((rate, *(cell(runs("source-head", row=f"{rate} {count}")) for count in epochs)) for rate in rates)


def _discrepancy() -> Rows:
    yield "Model", "Estimator", "From the memory", "From the whole source", "The memory's head on the whole source"
    for row in each("row", "discrepancy"):
        some = [run["estimates"] for run in runs("discrepancy", row=row)]
        for estimator, readings in some[0].items():
            yield row, estimator, *(f"{np.mean([one[estimator][name] for one in some]):z.2f}" for name in readings)


def _methods() -> Rows:
    yield "Method", "A→W", "W→A", "A→W, a third of the classes", "MNIST→MNIST-M"
    for row in each("row", "methods-digits"):
        photos = (runs("methods", row=row, task=task) for task in ("A→W", "W→A"))
        yield row, *map(cell, (*photos, runs("methods-few-classes", row=row), runs("methods-digits", row=row)))


def _terms() -> Rows:
    yield "Setting", "A→W and W→A", "Forgotten", "MNIST→MNIST-M", "Forgotten"
    figures = [(study, figure) for study in ("terms", "terms-digits") for figure in (_TARGET, forgotten(study))]
    for row in each("row", "terms"):
        yield row, *(cell(runs(study, row=row), figure) for study, figure in figures)


def _sequences(study: str) -> Rows:
    yield "Order", "Method", "At the start", "After one step", "After two", "Most lost"
    for task in each("task", study):
        for row in each("row", study):
            some = runs(study, task=task, row=row)
            means = np.mean([run["accuracies"] for run in some], 0)
            shown = (_pair(f"{one:.1f}" for one in step) for step in (means[0], means[1, :2], means[2]))
            yield task, row, *shown, f"{max(map(most_lost, some)):z.1f}"


def _pair(figures: Iterable[object]) -> str:
    return " / ".join("none" if one is None else str(one) for one in figures)


def _streamed(some: Sequence[Run]) -> str:
    return _pair(cell(some, figure, spread=False) for figure in (_ONLINE, _ONE_PASS)) if some else ""


def _online() -> Rows:
    def columns(**wanted: str) -> list[list[Run]]:
        return [*(runs("online-digits", task=task, **wanted) for task in _DIGITS), runs("online", **wanted)]

    yield "Online / one-pass", *_DIGITS, "Office-31", "*Published, ResNet-101*", "*Published, HR-Net*"
    yield "Source only", *(cell(some, itemgetter("unadapted"), spread=False) for some in columns()), "", ""
    for row in each("row", "online-digits"):
        theirs = (f"*{_pair(one[row])}*" if row in one else "" for one in (published.RESNET_101, published.HR_NET))
        yield row, *map(_streamed, columns(row=row)), *theirs


def _orders() -> Rows:
    yield "Online, by order", *each("seed", "orders"), "Mean", "Variance"
    for row, theirs in published.ORDERS.items():
        for name, one in (row, [*map(_ONLINE, runs("orders", row=row))]), (f"*{row}, published*", theirs):
            yield name, *(f"{value:.1f}" for value in (*one, np.mean(one))), f"{np.var(one, ddof=1):.2f}"


def _changes(study: str, theirs: Mapping[str, tuple[float | None, float | None]]) -> Rows:
    yield "Run", "Online", "One-pass"
    for row in each("row", study):
        ours = (cell(runs(study, row=row), figure) for figure in (_ONLINE, _ONE_PASS))
        yield row, *map(beside, ours, theirs.get(row, (None, None)))


def _aligning() -> Rows:
    yield "Online", "Plain", "Augmented, and used twice"
    for name, theirs in published.ALIGNING.items():
        ours = (cell(runs("aligning", row=f"{name} {view}"), _ONLINE) for view in ("plain", "augmented"))
        yield name, *map(beside, ours, theirs)


TABLES: dict[str, Callable[[], Rows]] = {
    "Fine-tuned": _fine_tuned,
    "Office-31": partial(_by_task, "office", _OFFICE, published.OFFICE_31_ACCURACY),
    "Forgetting": _forgetting,
    "Digits": partial(_by_task, "digits", _DIGITS, published.DIGIT_ACCURACY),
    "Memory": partial(_sweep, "Images a class", "memory", "memory-digits"),
    "Gamma": partial(_sweep, "γ", "gamma", "gamma-digits"),
    "Source head": _source_head,
    "Discrepancy": _discrepancy,
    "Methods": _methods,
    "Terms": _terms,
    "Sequences of digits": partial(_sequences, "sequences-digits"),
    "Sequences of photos": partial(_sequences, "sequences"),
    "Online": _online,
    "Orders": _orders,
    "Sorted": partial(_changes, "sorted", {}),
    "Sources": partial(_changes, "sources", published.SOURCES),
    "Variants": partial(_changes, "variants", published.VARIANTS),
    "Aligning": _aligning,
}
