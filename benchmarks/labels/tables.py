"""The tables and the plot of what a few labels are worth."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

COUNTS = (10, 20, 50, 100, 200)
COLUMNS = {
    "No labels": ("without_labels",),
    "Regression, 50 random": ("regression",),
    "50 suggested": ("with_labels", "suggested", 50),
    "A tenth wrong": ("with_labels", "a tenth wrong"),
}


def tables(rows: list[dict]) -> Iterator[str]:
    """Markdown, with accuracies in percent."""
    real, office = ([row for row in rows if ("/" in row["task"]) == wanted] for wanted in (True, False))
    for table in _accuracy(real), _intervals(real), _promises(real), _curve(real), _others(real, office):
        yield from table
        yield ""


def plot(rows: list[dict], path: Path) -> None:
    """Mean accuracy on the real tasks against the number of labels."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.6, 3.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"xlabel": "labels", "ylabel": "accuracy on the other images, %"})
    for how, values in _curves([row for row in rows if "/" in row["task"]]).items():
        axes.plot(values, marker="o", label=how)
    axes.set_xticks(range(len(COUNTS) + 1), (0, *COUNTS))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def _of(rows: list[dict], *run: object) -> list[dict]:
    return [row for row in rows if tuple(row["run"][: len(run)]) == run]


def _mean(rows: list[dict], key: str = "after") -> float:
    return 100 * float(np.mean([row[key] for row in rows])) if rows else np.nan


def _table(header: list[str], lines: dict[str, list]) -> Iterator[str]:
    yield f"| {' | '.join(header)} |"
    yield "|---" * len(header) + "|"
    for name, cells in lines.items():
        yield f"| {name} | {' | '.join(f'{cell:.1f}' if isinstance(cell, float) else str(cell) for cell in cells)} |"


def _accuracy(rows: list[dict]) -> Iterator[str]:
    lines = {}
    for task in dict.fromkeys(row["task"] for row in rows):
        cells = [_mean(_of([row for row in rows if row["task"] == task], *run)) for run in COLUMNS.values()]
        lines[task] = [*cells, cells[2] - max(cells[:2])]
    lines["Mean"] = np.mean(list(lines.values()), 0).tolist()
    return _table(["Task", *COLUMNS, "Suggested less the better baseline"], lines)


def _intervals(rows: list[dict]) -> Iterator[str]:
    suggested, random = (_of(rows, "with_labels", how) for how in ("suggested", "random"))
    groups = {"All": suggested + random, "Suggested": suggested, "Random": random}
    groups["50 suggested"] = _of(rows, "with_labels", "suggested", 50)
    groups["50 suggested, teachers alone"] = [run for row in _of(rows, "teachers_alone") for run in row["runs"]]
    lines = {}
    for name, runs in groups.items():
        lines[name] = [len(runs)]
        for side in ("after", "before") if runs else ():
            (low, high), truth = np.transpose([run["intervals"][side] for run in runs]), [run[side] for run in runs]
            lines[name] += [100 * np.mean((low <= truth) & (truth <= high)), 50 * np.mean(high - low)]
    return _table(["Labels", "Runs", "Holds, after", "Half-width, after", "Holds, before", "Half-width, before"], lines)


def _promises(rows: list[dict]) -> Iterator[str]:
    splits: dict[str, list[dict]] = {}
    for row in _of(rows, "promises"):
        for promise, results in row["promises"].items():
            splits.setdefault(promise, []).extend(results)
    lines = {name: [len(one), _mean(one, "failed"), _mean(one, "answered")] for name, one in splits.items()}
    return _table(["Promise", "Splits with enough labels", "Broken", "Answered"], lines)


def _curves(rows: list[dict]) -> dict[str, list[float]]:
    """Over the draws that every count has."""
    draws = {row["run"][-1] for row in _of(rows, "with_labels", "random")}
    start, rows = _mean(_of(rows, "without_labels")), [row for row in rows if row["run"][-1] in draws]
    return {how: [start, *(_mean(_of(rows, "with_labels", how, n)) for n in COUNTS)] for how in ("suggested", "random")}


def _curve(rows: list[dict]) -> Iterator[str]:
    return _table(["Labels", "0", *map(str, COUNTS)], _curves(rows))


def _others(real: list[dict], office: list[dict]) -> Iterator[str]:
    each = ", ".join(f"{row['task']} {_mean([row]):.1f}" for row in office)
    yield f"Office-31 with 62 labels: {_mean(office):.1f} ({each})"
    wrong, right = _of(real, "with_labels", "a tenth wrong"), _of(real, "with_labels", "suggested", 50)
    found, named, alarms = (_mean(*one) / 100 for one in ((wrong, "named rightly"), (wrong, "named"), (right, "named")))
    yield f"Of 5 wrong labels {found:.1f} are named, among {named:.1f}. Of 50 right ones {alarms:.1f} are."
    lost = [100 * (row["before"] - row["after"]) for row in _of(real, "forgetting")] or [np.nan]
    yield f"Forgetting: {np.mean(lost):.1f} points on average, and at most {max(lost):.1f}."
    for row in _of(real, "seconds"):
        yield f"A round on {row['task']}: suggest {row['suggest']:.1f} s and adapt {row['adapt']:.1f} s of CPU time."
