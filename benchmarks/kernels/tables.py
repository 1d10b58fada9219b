"""The kernels' table: each contender's time, as a multiple of that of the floor it took turns with."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks import results
from benchmarks.page import Rows

Run = dict[str, Any]
Case = tuple[str, tuple[int, ...]]

CONTENDERS = {
    **{"fused": "Fused", "avx512": "Fused, AVX-512", "avx2": "Fused, AVX2", "baseline": "Fused, 128-bit"},
    **{"torch": "Plain torch", "compiled": "`torch.compile`", "liger": "Liger-Kernel"},
}


def by_case(runs: list[Run]) -> dict[Case, dict[str, Run]]:
    """Each contender's run, for each op and shape, mdd_loss first."""
    cases: dict[Case, dict[str, Run]] = {}
    for run in sorted(runs, key=lambda run: (not run["op"].startswith("mdd"), run["op"], run["shape"])):
        if run["op"] != "copy":
            cases.setdefault((run["op"], tuple(run["shape"])), {})[run["contender"]] = run
    return cases


def contenders_in(runs: list[Run]) -> list[str]:
    return [name for name in CONTENDERS if any(run["contender"] == name for run in runs)]


def times_the_floor(run: Run) -> float:
    return run["microseconds"] / run["floor"]


def size(shape: tuple[int, ...]) -> str:
    return "×".join(f"{length:,}" if length > 9999 else str(length) for length in shape)


def _bandwidth(run: Run) -> float:
    return run["bytes"] / run["microseconds"]


def beside_the_floor(runs: list[Run]) -> Rows:
    """On a GPU, the last column is the fused op's share of the card's copy bandwidth."""
    names, copies = contenders_in(runs), [run for run in runs if run["op"] == "copy"]
    yield "Op", "Size", "Floor, µs", *map(CONTENDERS.get, names), *["Share of copy bandwidth"] * len(copies)
    previous = None
    for (op, shape), own in by_case(runs).items():
        floor = statistics.median(run["floor"] for run in own.values())
        ratios = (f"{times_the_floor(own[name]):.2f}" if name in own else "" for name in names)
        shares = (f"{_bandwidth(own['fused']) / _bandwidth(copy):.0%}" if "fused" in own else "" for copy in copies)
        yield op if op != previous else "", size(shape), f"{floor:,.0f}", *ratios, *shares
        previous = op


TABLES: dict[str, Callable[[], Rows]] = {"Speed": lambda: beside_the_floor(results.kept("kernels")["runs"])}
