"""The kernels' timings as a picture."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.kernels.tables import CONTENDERS, Run, by_case, contenders_in, size, times_the_floor


def draw(runs: list[Run], setting: str, path: Path) -> None:
    """One panel an op: each contender's speed as a share of the floor's."""
    cases, bars = by_case(runs), contenders_in(runs)
    ops = list(dict.fromkeys(op for op, _ in cases))
    rows, width = -(-len(ops) // 4), 0.8 / len(bars)
    figure = Figure(figsize=(13, 2.9 * rows + 0.6), layout="constrained")
    for panel, op in enumerate(ops):
        axes = figure.add_subplot(rows, min(len(ops), 4), panel + 1)
        shapes = {shape: own for (name, shape), own in cases.items() if name == op}
        for index, name in enumerate(bars):
            speeds = [1 / times_the_floor(own[name]) if name in own else 0 for own in shapes.values()]
            positions = [place + (index + 0.5) * width - 0.4 for place in range(len(shapes))]
            axes.bar(positions, speeds, width, label=CONTENDERS[name].strip("`"))
        axes.set_xticks(range(len(shapes)), [size(shape).replace("×", "\n×") for shape in shapes])
        axes.set_title(op)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("Speed, with the floor as 1")
    figure.suptitle(f"Forward and backward: {setting}")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    figure.savefig(path, dpi=90)
