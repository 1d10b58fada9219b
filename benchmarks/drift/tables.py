"""The studies as Markdown. An alarm rate is the worst seed's, and any other figure is the mean over the seeds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.drift.measure import CLASS_SHARES, NEW_SHARES, SET, SIZES
from dhd.diagnostics.drift.domains import SIGNALS

Runs = Sequence[dict[str, Any]]


def tables(found: Mapping[tuple[str, str, tuple[str, ...], str], Runs]) -> Iterator[str]:
    """The lines of three tables: familiar images, new domains, and adapted models."""
    quiet, loud, adapted = [], [], []
    for (backbone, source, targets, case), runs in found.items():
        backbone = backbone.split("/")[-1]
        if targets:
            task = "→".join([source, *targets])
            adapted.append([backbone, task, case or "default", *_adapted(runs, source, targets)])
        else:
            quiet.append([backbone, source, len(runs), *_quiet(runs)])
            loud += [[backbone, f"{source}→{name}", *_loud(runs, name)] for name in runs[0]["pairs"]]
    classes = [f"One class at {share:.0%}" for share in CLASS_SHARES]
    yield from _table(["Backbone", "Source", "Seeds", "Mean drift", "Above 0.95", *SIZES, *classes], quiet)
    mixed = [f"{share:.0%} new" for share in NEW_SHARES]
    yield from _table(["Backbone", "Pair", *SIZES[:-1], *mixed, "AUROC", "Max. softmax", *SIGNALS], loud)
    alarms = "Source", "Targets", "Other domain"
    yield from _table(["Backbone", "Task", "Run", "Seeds", "Verdicts", "Accuracy", *alarms], adapted)


def _quiet(runs: Runs) -> list[str]:
    return [
        _mean((run["mean"] for run in runs), 2),
        _percent(np.mean([run["above 0.95"] for run in runs])),
        *(_percent(max(run["alarms"][str(size)] for run in runs)) for size in SIZES),
        *(_percent(max(max(run["class"][str(share)]) for run in runs)) for share in CLASS_SHARES),
    ]


def _loud(runs: Runs, name: str) -> list[str]:
    pairs = [run["pairs"][name] for run in runs]
    return [
        *(_percent(min(pair["alarms"][str(size)] for pair in pairs)) for size in SIZES if size <= SET),
        *(_percent(min(pair["mixed"][str(share)] for pair in pairs)) for share in NEW_SHARES),
        *(_mean((pair["auroc"][key] for pair in pairs), 3) for key in ("drift", "maximum softmax")),
        *(f"{np.mean([pair['auroc'][key] for pair in pairs]):.2f}" for key in SIGNALS),
    ]


def _adapted(runs: Runs, source: str, targets: tuple[str, ...]) -> list[object]:
    def alarms(names: Iterable[str]) -> str:
        rates = [run["alarms"][name] for run in runs for name in names]
        return " to ".join(dict.fromkeys(map(_percent, (min(rates), max(rates))))) if rates else ""

    verdicts = ", ".join(sorted({outcome for run in runs for outcome in run["outcomes"]}))
    accuracy = "→".join(map(_percent, np.mean([run["accuracy"] for run in runs], 0)))
    others = [name for name in runs[0]["alarms"] if name not in (source, *targets)]
    return [len(runs), verdicts, accuracy, alarms([source]), alarms(targets), alarms(others)]


def _mean(values: Iterable[float], digits: int) -> str:
    seeds = list(values)
    return f"{np.mean(seeds):.{digits}f}" + (f" ± {np.std(seeds, ddof=1):.{digits}f}" if len(seeds) > 1 else "")


def _percent(share: float) -> str:
    return f"{100 * share:.1f}".removesuffix(".0")


def _table(head: Sequence[object], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    for row in head, ["---"] * len(head), *rows:
        yield f"| {' | '.join(map(str, row))} |"
    yield ""
