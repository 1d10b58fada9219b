"""Finished runs as Markdown tables. A cell is the mean and the standard deviation over seeds, in percent."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from benchmarks.accuracy.studies import (
    ABLATIONS,
    DEFAULT,
    DIGIT_TASKS,
    DINO,
    HEADS,
    OFFICE_TASKS,
    REAL_TASKS,
    RESNET,
    SMALL,
)

Record = dict[str, Any]
Figure = Callable[[Record], float]

_NAMES = {"mnist": "MNIST", "usps": "USPS", "mnistm": "MNIST-M", "amazon": "A", "dslr": "D", "webcam": "W"}


def tables(records: list[Record]) -> Iterator[str]:
    """The lines of every table."""
    for make in (
        _real,
        _own_domain,
        _small_targets,
        _heads,
        _digits,
        _office,
        _sequence,
        _awkward,
        _verdicts,
        _ablation,
    ):
        yield from ("", f"### {make.__doc__}", "")
        header, *rows = make(records)
        for row in (header, ["---"] * len(header), *rows):
            yield f"| {' | '.join(row)} |"


def _real(records: list[Record]) -> Iterator[list[str]]:
    """Real pairs"""
    yield ["Task", "Accuracy before", "After", "Mean class accuracy before", "After", "Verdicts"]
    runs = _where(records, study="accuracy", backbone=DEFAULT)
    figures = _before, _after, _class_before, _class_after
    for source, target in REAL_TASKS:
        chosen = _where(runs, source=source)
        outcomes = Counter(one["verdict"]["outcome"] for one in chosen)
        cells = (_cell(chosen, figure) for figure in figures)
        yield [_task(source, target), *cells, ", ".join(f"{n} {name}" for name, n in outcomes.items())]
    yield ["Mean", *(_cell(runs, figure) for figure in figures), ""]


def _own_domain(records: list[Record]) -> Iterator[list[str]]:
    """In its own domain"""
    runs = _where(records, study="own-domain")
    yield ["", *(source.split("/")[1] for source, _ in REAL_TASKS), "Mean"]
    for title, figure in ("Logistic regression", _class_before), ("`dhd train`", _class_after):
        yield [title, *(_cell(_where(runs, source=source), figure) for source, _ in REAL_TASKS), _cell(runs, figure)]


def _small_targets(records: list[Record]) -> Iterator[list[str]]:
    """Targets of 100 images"""
    yield ["Task", "Unadapted", "Change in accuracy", "In mean class accuracy"]
    runs, figures = _where(records, study="small-target"), (_before, _gain, _class_gain)
    for source, target in (*REAL_TASKS, *OFFICE_TASKS):
        yield [_task(source, target), *(_cell(_where(runs, source=source, target=target), one) for one in figures)]
    yield ["Mean", *(_cell(runs, figure) for figure in figures)]


def _heads(records: list[Record]) -> Iterator[list[str]]:
    """The two heads"""
    yield ["", "Real pairs, frozen", "`signs`, small net", "MNIST→MNIST-M, 600 steps"]
    for case in HEADS:
        runs = _where(records, study="heads", case=case)
        signs = [one for one in _where(runs, backbone=SMALL) if one["run"]["source"] != "mnist"]
        groups = _where(runs, backbone=DEFAULT), signs, _where(runs, source="mnist")
        yield [case, *(_cell(group, _class_after) for group in groups)]


def _digits(records: list[Record]) -> Iterator[list[str]]:
    """Digits"""
    yield ["", *(_task(*task) for task in DIGIT_TASKS)]
    for title, study, figure in (
        ("Unadapted", "accuracy", _before),
        ("Adapted", "accuracy", _after),
        ("Forgotten", "accuracy", _forgotten),
        ("Adapted, `--memory 0`", "no-memory", _after),
        ("Forgotten, `--memory 0`", "no-memory", _forgotten),
    ):
        yield [title, *(_cell(_where(records, study=study, source=s, target=t), figure) for s, t in DIGIT_TASKS)]
    timed = (_where(records, study="accuracy", source=s, target=t) for s, t in DIGIT_TASKS)
    yield [
        "Longest run, CPU seconds",
        *(f"{max((one['cpu_seconds'] for one in runs), default=0):.0f}" for runs in timed),
    ]


def _office(records: list[Record]) -> Iterator[list[str]]:
    """Office-31"""
    yield ["", *(_task(*task) for task in OFFICE_TASKS), "Mean"]
    for backbone in DINO, RESNET:
        for title, study, case, figure in (
            ("unadapted", "accuracy", "", _before),
            ("adapted", "accuracy", "", _after),
            ("forgotten", "forgetting", "", _forgotten),
            ("adapted, `--memory 0`", "no-memory", "", _after),
            ("forgotten, `--memory 0`", "no-memory", "forgetting", _forgotten),
        ):
            if chosen := _where(records, study=study, backbone=backbone, case=case):
                cells = (_cell(_where(chosen, source=s, target=t), figure) for s, t in OFFICE_TASKS)
                yield [f"`{backbone.split('/')[-1]}` {title}", *cells, _cell(chosen, figure, digits=2)]


def _sequence(records: list[Record]) -> Iterator[list[str]]:
    """MNIST, then USPS with `--remember 10`, then MNIST-M"""
    first, second = _where(records, study="accuracy", target="usps"), _where(records, study="sequence")
    keys = "source", "usps", "accuracy"
    yield ["", "MNIST", "USPS", "MNIST-M"]
    yield ["Source model", _cell(first, lambda one: one["source"][0]), _cell(first, _before), ""]
    for title, moment in ("After USPS", 0), ("After MNIST-M", 1):
        yield [title, *(_cell(second, lambda one: one[key][moment]) for key in keys)]  # noqa: B023


def _awkward(records: list[Record]) -> Iterator[list[str]]:
    """Awkward targets"""
    yield [
        "Task",
        "Target",
        "Images",
        "Unadapted",
        "Change in accuracy",
        "Worst seed",
        "In mean class accuracy",
        "Worst seed",
    ]
    cases = defaultdict(list)
    for record in _where(records, study="awkward"):
        cases[_task(record["run"]["source"], record["run"]["target"]), record["run"]["case"]].append(record)
    for (task, case), chosen in cases.items():
        changes = [(_cell(chosen, gain), f"{100 * min(map(gain, chosen)):.1f}") for gain in (_gain, _class_gain)]
        yield [
            task,
            case,
            str(min(record["images"] for record in chosen)),
            _cell(chosen, _before),
            *changes[0],
            *changes[1],
        ]


def _verdicts(records: list[Record]) -> Iterator[list[str]]:
    """Verdicts"""
    outcomes = "helped", "unsure", "kept the original"
    yield ["True change in accuracy", *outcomes]
    judged = [record for record in records if record["run"]["study"] in ("accuracy", "sequence", "awkward", "sabotage")]
    for title, low, high in (
        ("5 points or more", 0.05, 2),
        ("1 to 5", 0.01, 0.05),
        ("-1 to 1", -0.01, 0.01),
        ("worse than -1", -2, -0.01),
        ("any", -2, 2),
    ):
        chosen = [record for record in judged if low <= _gain(record) < high]
        counts = (sum(record["verdict"]["outcome"] == outcome for record in chosen) for outcome in outcomes)
        yield [title, *map(str, counts)]


def _ablation(records: list[Record]) -> Iterator[list[str]]:
    """Ablation"""
    yield ["", "MNIST→MNIST-M, 600 steps", "Forgotten", "Mean of A→W and W→A", "Forgotten"]
    for case in ABLATIONS:
        groups = (_where(records, study="ablation", case=case, backbone=backbone) for backbone in (SMALL, DINO))
        yield [case, *(_cell(chosen, figure) for chosen in groups for figure in (_after, _forgotten))]


def _where(records: Iterable[Record], **wanted: str) -> list[Record]:
    return [record for record in records if wanted.items() <= record["run"].items()]


def _cell(records: list[Record], figure: Figure, digits: int = 1) -> str:
    """The mean over tasks is taken within each seed. A cell of fewer than three seeds says so."""
    by_seed = defaultdict(list)
    for record in records:
        by_seed[record["run"]["seed"]].append(100 * figure(record))
    means = [np.mean(values) for values in by_seed.values()]
    spread = f" ± {np.std(means, ddof=1):.{digits}f}" if len(means) > 1 else ""
    short = {1: " (1 seed)", 2: " (2 seeds)"}.get(len(means), "")
    return f"{np.mean(means):.{digits}f}{spread}{short}" if means else ""


def _task(source: str, target: str) -> str:
    if "/" in source:
        return "`{}` {}→{}".format(*source.split("/"), target.split("/")[1])
    return f"{_NAMES[source]}→{_NAMES[target]}"


def _before(record: Record) -> float:
    return record["accuracy"][0]


def _after(record: Record) -> float:
    return record["accuracy"][1]


def _class_before(record: Record) -> float:
    return record["mean_class_accuracy"][0]


def _class_after(record: Record) -> float:
    return record["mean_class_accuracy"][1]


def _gain(record: Record) -> float:
    return _after(record) - _before(record)


def _class_gain(record: Record) -> float:
    return _class_after(record) - _class_before(record)


def _forgotten(record: Record) -> float:
    return record["source"][0] - record["source"][1]
