"""The manual's tables from the stored results, and the labels' plot: python -m benchmarks.core.tables PICTURE"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks import results
from benchmarks.page import Rows

Run = dict[str, Any]
HARMED = 3
_STARTS = {"trained": "Trained here", "checkpoint": "A checkpoint", "table": "A table of labels"}


def runs(study: str, office: bool = False, **wanted: object) -> list[Run]:
    found = (run for run in results.kept(study)["runs"] if run["task"].startswith("office") == office)
    return [run for run in found if wanted.items() <= run.items()]


def opinions(key: str = "runs") -> list[Run]:
    return [
        {
            "task": task,
            "start": start,
            "shape": shape,
            "seed": seed,
            "before": figures[:2],
            "after": figures[2:4],
            "told": figures[4:],
        }
        for task, start, shape, seed, *figures in results.kept("opinion")[key]
    ]


def only(some: list[Run], **wanted: object) -> list[Run]:
    return [run for run in some if wanted.items() <= run.items()]


def mean(some: list[Run], figure: Callable[[Run], float], spread: bool = True) -> str:
    """With the standard deviation of the seeds' means, if there are several."""
    by_seed = [np.mean([figure(run) for run in only(some, seed=seed)]) for seed in {run["seed"] for run in some}]
    return f"{np.mean(by_seed):.1f}" + (f" ± {np.std(by_seed):.1f}" if spread and len(by_seed) > 1 else "")


def change(some: list[Run], after: str = "after") -> list[str]:
    """Accuracy before and after, and the same for mean class accuracy."""
    return [mean(some, lambda run: run[key][at], key != "before") for at in (0, 1) for key in ("before", after)]  # noqa: B023


def harm(some: list[Run]) -> list[str]:
    gains = np.array([run["after"][0] - run["before"][0] for run in some])
    return [f"{(gains < -HARMED).sum()} of {len(gains)}", f"{gains.min():+.1f}"]


def holds(some: list[Run], accuracy: Callable[[Run], float] = lambda run: run["after"]) -> list[str]:
    """How often the interval holds, and its half-width."""
    inside = [run["interval"][0] - 5e-4 <= accuracy(run) / 100 <= run["interval"][1] + 5e-4 for run in some]
    return [f"{100 * np.mean(inside):.0f}", f"{50 * np.mean([np.ptp(run['interval']) for run in some]):.1f}"]


def by_task(some: list[Run], cells: Callable[[list[Run]], list[str]]) -> Rows:
    yield from ([task, *cells(only(some, task=task))] for task in dict.fromkeys(run["task"] for run in some))
    yield ["Mean", *cells(some)]


CHANGE = "Accuracy before", "After", "Mean class accuracy before", "After"


def headline() -> Rows:
    yield "Start", "Given", "Before", "After"
    trained, checkpoint = "`dhd train`", "A ResNet-18 checkpoint, with no source image"
    yield trained, "nothing", *change(runs("trained", shape="whole"))[:2]
    yield trained, "rough class shares", *change(runs("shares", shape="whole"))[:2]
    yield trained, "50 labels", *change(runs("taught", start="trained"))[:2]
    yield checkpoint, "nothing", *change(runs("checkpoints"))[:2]
    yield checkpoint, "50 labels and `--backbone`", *change(runs("taught", start="moved"))[:2]


def real_shifts() -> Rows:
    yield "Task", *CHANGE, "Kept the original"
    kept = lambda some: f"{len(only(some, outcome='kept the original'))} of {len(some)}"  # noqa: E731
    yield from by_task(runs("trained", shape="whole"), lambda some: [*change(some), kept(some)])


def safety() -> Rows:
    yield "Start", "Seeds", "Mean class accuracy before", "After", "Harmed", "Worst", "Helped", "Helped, but lost"
    names = {
        "trained": "Trained here",
        "no-source": "No source",
        "twice": "Adapted twice before",
        "streams": "A stream",
    }
    for study, name in (names | {"checkpoints": "A checkpoint, whole targets"}).items():
        some = runs(study)
        helped = only(some, outcome="helped")
        lost = sum(run["after"][0] <= run["before"][0] - 1 for run in helped)
        yield name, results.kept(study)["seeds"], *change(only(some, shape="whole"))[2:], *harm(some), len(helped), lost


def opinion_alone() -> Rows:
    yield "Start", "Constants", "Mean class accuracy before", "After", "Harmed", "Worst"
    for key, constants in ("runs", "left out"), ("runs as shipped", "shipped"):
        for start, name in _STARTS.items():
            some = [run for run in only(opinions(key), start=start) if not run["task"].startswith("office")]
            yield name, constants, *change(only(some, shape="whole"))[2:], *harm(some)


def with_shares() -> Rows:
    yield "Target", "Run", *CHANGE
    for shape in "whole", "dominated":
        yield shape, "`adapt`", *change(runs("shares", shape=shape))
        some = [run for run in only(opinions(), start="trained", shape=shape) if not run["task"].startswith("office")]
        yield shape, "the opinion alone", *change(some, "told")


def rivals() -> Rows:
    yield "Change", "Worth"
    yield from ((f"`{name}`", f"{worth:+.1f}") for name, worth in results.kept("opinion")["rivals"].items())


def checkpoints() -> Rows:
    yield "Task", "Accuracy before", "After", "Unseen half before", "After", "Source before", "After"
    halves = {run["task"]: run for run in runs("unseen")}

    def cells(some: list[Run]) -> list[str]:
        sources = [run["source"] | {"seed": run["seed"]} for run in some]
        return [*change(some)[:2], *change([halves[run["task"]] for run in some])[:2], *change(sources)[:2]]

    yield from by_task(runs("checkpoints"), cells)


def office() -> Rows:
    tasks = list(dict.fromkeys(run["task"] for run in runs("trained", office=True)))
    yield "Office-31", *("→".join(side[0].upper() for side in task.split()[1].split("→")) for task in tasks), "Mean"
    before, after, online = (lambda run: run["before"][0]), (lambda run: run["after"][0]), (lambda run: run["online"])
    lines = {"DINOv2-small": ("trained", before), "adapted": ("trained", after), "streamed": ("streams", after)}
    lines |= {
        "online": ("streams", online),
        "ResNet-50, no source": ("resnet50", before),
        "advised": ("resnet50", after),
    }
    for name, (study, figure) in lines.items():
        some = runs(study, office=True)
        yield name, *(mean(only(some, task=task), figure, False) for task in tasks), mean(some, figure)


def digits() -> Rows:
    yield "Digits", "Accuracy before", "After"
    yield from ((run["task"].split()[1], *change([run])[:2]) for run in runs("digits"))


def budgets() -> Rows:
    yield (
        "Start",
        "Shape",
        "Labels",
        "Before",
        "After",
        "Suggested",
        "Random",
        "Worst task",
        "Interval holds",
        "Half-width",
    )
    some = runs("labels")
    for start, shape, count in Counter((run["start"], run["shape"], run["labels"]) for run in some):
        own = only(some, start=start, shape=shape, labels=count)
        means = (mean(own, lambda run: run[key]) for key in ("before", "after", "suggested", "random"))  # noqa: B023
        gains = [np.mean([run["after"] - run["before"] for run in only(own, task=one["task"])]) for one in own]
        yield _STARTS[start], shape, count, *means, f"{min(gains):+.1f}", *holds(own)


def taught() -> Rows:
    yield "Start", "Before", "After", "Regression", "Worst task against it", "Interval holds", "Half-width"
    for start, name in ("trained", "Trained here"), ("moved", "A checkpoint, with `--backbone`"):
        some = runs("taught", start=start)
        least, plain = (
            min(run["after"][0] - run["regression"] for run in some),
            mean(some, lambda run: run["regression"]),
        )
        yield name, *change(some)[:2], plain, f"{least:+.1f}", *holds(some, lambda run: run["after"][0])


def decisions() -> Rows:
    yield "Decided by", "Runs", "Mean labels", "Interval holds", "Said ship", "Wrongly"
    some = runs("labels", shape="whole")
    shipped = [run["after"] / 100 < goal for run in some for goal in run["shipped"]]
    yield (
        "`adapt`, at four goals",
        4 * len(some),
        mean(some, lambda run: run["labels"]),
        holds(some)[0],
        len(shipped),
        sum(shipped),
    )
    some = runs("sittings")
    shipped = [run["after"] / 100 < run["goal"] for run in only(some, decision="ship")]
    yield (
        "`label`, stopped when it decides",
        len(some),
        mean(some, lambda run: run["labels"]),
        holds(some)[0],
        len(shipped),
        sum(shipped),
    )


def rare() -> Rows:
    yield "Task", "Other images given that class", "Draws that had it, %"
    yield from ((run["task"], run["false_alarms"], f"{100 * run['found']:.0f}") for run in runs("rare-class"))


TABLES: dict[str, Callable[[], Rows]] = {
    **{"Real shifts": real_shifts, "Safety": safety, "The opinion": opinion_alone, "Shares": with_shares},
    **{"Results": headline, "Rivals": rivals, "Checkpoints": checkpoints, "Office-31": office, "Digits": digits},
    **{"Budgets": budgets, "Taught": taught, "Decisions": decisions, "Rare": rare},
}


def plot(path: Path) -> None:
    """Accuracy by the number of labels, suggested and random."""
    from matplotlib.figure import Figure

    axes = Figure((6, 3.4), layout="constrained").subplots()
    for start, colour in ("trained", "#1f6fb2"), ("checkpoint", "#c2571a"):
        some, counts = runs("labels", start=start, shape="whole"), (10, 20, 50)
        for key, line in ("suggested", "o-"), ("random", "o:"):
            accuracies = [np.mean([run[key] for run in only(some, labels=count)]) for count in counts]
            axes.plot(counts, accuracies, line, color=colour, label=f"{_STARTS[start]}, {key}")
    axes.set(xlabel="Labels", ylabel="Accuracy on the other images, %", xticks=counts)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    axes.figure.savefig(path, dpi=110)


if __name__ == "__main__":
    typer.run(plot)
