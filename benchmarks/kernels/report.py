"""The table and the plot of pytest-benchmark's timings."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.kernels.harness import SIZES

PEERS = {"torch": "plain torch", "compiled": "torch.compile", "liger": "Liger-Kernel"}
_COLOURS = {"fused": "#0072b2", "torch": "#999999", "compiled": "#e69f00", "liger": "#009e73"}
_TABLE = re.compile(r"(?<=<!-- table -->\n).*(?=<!-- end of table -->)", re.DOTALL)

Case = tuple[str, tuple[int, ...]]


@dataclass
class Results:
    """For each op and shape, the median seconds of each contender and the bytes that a fused op must move."""

    setting: str = ""
    seconds: dict[Case, dict[str, float]] = field(default_factory=dict)
    bytes: dict[Case, int] = field(default_factory=dict)
    times_the_floor: dict[Case, float] = field(default_factory=dict)
    copy_bandwidth: float | None = None

    @classmethod
    def read(cls, files: Sequence[Path]) -> "Results":
        results = cls()
        for file in files:
            run = json.loads(file.read_text())
            for benchmark in run["benchmarks"]:
                info = benchmark["extra_info"]
                seconds = benchmark["stats"]["median"] / info["steps_per_round"]
                results.setting = f"{run['machine_info']['cpu']['brand_raw']}, {info['setting']}"
                if info["op"] == "copy":
                    results.copy_bandwidth = info["bytes"] / seconds
                    continue
                case = (info["op"], tuple(info["shape"]))
                results.seconds.setdefault(case, {})[info["contender"]] = seconds
                results.bytes[case] = info["bytes"]
                if "times_the_floor" in info:
                    results.times_the_floor[case] = info["times_the_floor"]
        return results

    def cases(self) -> list[Case]:
        """Those with a fused timing, mdd_loss first."""
        timed = [case for case, seconds in self.seconds.items() if "fused" in seconds]
        return sorted(timed, key=lambda case: (not case[0].startswith("mdd"), case))

    def peers(self) -> list[str]:
        return [peer for peer in PEERS if any(peer in seconds for seconds in self.seconds.values())]


def _shape(shape: tuple[int, ...]) -> str:
    return " × ".join(f"{length:,}" if length > 9999 else str(length) for length in shape)


def table(results: Results) -> str:
    """Markdown. A peer's column is its time divided by the fused op's."""
    header = ["Op", "Size", "Fused, µs", *(f"Speed-up over {PEERS[peer]}" for peer in results.peers())]
    header.append("Times the floor")
    if results.copy_bandwidth:
        header.append("Share of copy bandwidth")
    lines = [header, ["---", *["--:"] * (len(header) - 1)]]
    previous = None
    for case in results.cases():
        seconds = results.seconds[case]
        cells = [case[0] if case[0] != previous else "", _shape(case[1]), f"{seconds['fused'] * 1e6:,.0f}"]
        cells += [f"{seconds[peer] / seconds['fused']:.2f}" if peer in seconds else "" for peer in results.peers()]
        cells.append(f"{results.times_the_floor[case]:.2f}" if case in results.times_the_floor else "")
        if results.copy_bandwidth:
            cells.append(f"{results.bytes[case] / seconds['fused'] / results.copy_bandwidth:.0%}")
        lines.append(cells)
        previous = case[0]
    return f"{results.setting}:\n\n" + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def summary(results: Results) -> str:
    """Markdown with a line an op: its time as a multiple of the floor's, at each size from the smallest."""
    ratios: dict[str, list[str]] = {}
    for case in sorted(results.times_the_floor, key=lambda case: (not case[0].startswith("mdd"), case)):
        ratios.setdefault(case[0], []).append(f"{results.times_the_floor[case]:.2f}")
    lines = [["Op", *(_shape(size).replace(" ", "") for size in SIZES)], ["---", *["--:"] * len(SIZES)]]
    lines += [[op, *cells] for op, cells in ratios.items() if "textbook" not in op]
    return f"{results.setting}:\n\n" + "".join(f"|{'|'.join(cells)}|\n" for cells in lines)


def replace_table(page: Path, new_table: str) -> None:
    """Put the table between the page's two markers."""
    text, found = _TABLE.subn(lambda _: new_table, page.read_text())
    if not found:
        raise ValueError(f"{page} has no <!-- table --> and <!-- end of table --> lines")
    page.write_text(text)


def plot(results: Results, path: Path) -> None:
    """One panel an op: each contender's speed as a multiple of plain torch's."""
    cases = [case for case in results.cases() if "torch" in results.seconds[case]]
    if not cases:
        return
    ops = list(dict.fromkeys(op for op, _ in cases))
    bars = [name for name in _COLOURS if name == "fused" or name in results.peers()]
    rows = -(-len(ops) // 4)
    figure = Figure(figsize=(13, 2.9 * rows + 0.6), layout="constrained")
    for panel, op in enumerate(ops):
        axes = figure.add_subplot(rows, min(len(ops), 4), panel + 1)
        timings = [results.seconds[case] for case in cases if case[0] == op]
        width = 0.8 / len(bars)
        for index, name in enumerate(bars):
            speeds = [seconds["torch"] / seconds[name] if name in seconds else 0 for seconds in timings]
            positions = [size + (index + 0.5) * width - 0.4 for size in range(len(timings))]
            axes.bar(positions, speeds, width, color=_COLOURS[name], label=PEERS.get(name, "dhd_kernels"))
        labels = [_shape(shape).replace(" ×", "\n×") for name, shape in cases if name == op]
        axes.set_xticks(range(len(labels)), labels)
        axes.set_title(op)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supylabel("Speed, with plain torch as 1")
    figure.suptitle(f"Forward and backward: {results.setting}")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
