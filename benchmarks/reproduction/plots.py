"""The ablations, drawn as in the paper's Figures 2 to 4."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.reproduction.domains import DIGITS, Task, title
from benchmarks.reproduction.studies import HEAD_EPOCHS, HEAD_RATES
from benchmarks.reproduction.tables import Results

# Colours and axes span at least this many points, so that noise does not look like an effect.
_LEAST_SPAN = 4.0


def plot(results: Results, caption: str, path: Path) -> None:
    """One panel a task. `caption` names the backbone for photographs."""
    study, tasks = results.study, results.tasks
    figure = Figure(figsize=(4.4 * len(tasks), 3.4), layout="constrained")
    draw = _heat_map if all(recipe.head for recipe in study.rows.values()) else _curve
    for axes, task in zip(figure.subplots(1, len(tasks), squeeze=False)[0], tasks, strict=True):
        draw(axes, results, task)
        axes.set_title(title(task) + f" ({caption.replace('`', '')})" * (task[0] not in DIGITS), fontsize=10)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)


def _curve(axes: Axes, results: Results, task: Task) -> None:
    seeds, means = _accuracies(results, task)
    for place, values in enumerate(seeds):
        axes.plot([place] * len(values), values, ".", color="0.6", label=None if place else "one seed")
    axes.plot(means, "o-", label="mean")
    axes.set_xticks(range(len(means)), list(results.study.rows))
    axes.set(xlabel=results.study.title, ylabel="Target accuracy, %", ylim=_limits(np.concatenate(seeds)))
    axes.legend(frameon=True, ncols=2)


def _heat_map(axes: Axes, results: Results, task: Task) -> None:
    means = _accuracies(results, task)[1].reshape(len(HEAD_RATES), len(HEAD_EPOCHS))
    low, high = _limits(means)
    image = axes.imshow(means, cmap="Blues", vmin=low, vmax=high, aspect="auto")
    for (row, column), mean in np.ndenumerate(means):
        if np.isfinite(mean):
            dark = image.norm(mean) > 0.65
            axes.text(column, row, f"{mean:.1f}", ha="center", va="center", color="white" if dark else "black")
    axes.set_xticks(range(len(HEAD_EPOCHS)), map(str, HEAD_EPOCHS))
    axes.set_yticks(range(len(HEAD_RATES)), [f"{rate:g}" for rate in HEAD_RATES])
    axes.set(xlabel="The source head's epochs", ylabel="Its learning rate")
    axes.figure.colorbar(image, label="Target accuracy, %")


def _accuracies(results: Results, task: Task) -> tuple[list[np.ndarray], np.ndarray]:
    seeds = [results.percent(row, [task]) for row in results.study.rows]
    return seeds, np.array([values.mean() if len(values) else np.nan for values in seeds])


def _limits(values: np.ndarray) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    room = max(_LEAST_SPAN - (high - low), 0.3 * (high - low)) / 2
    return low - room, high + room
