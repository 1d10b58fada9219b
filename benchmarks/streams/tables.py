"""Finished streams as Markdown. A cell is the mean and the standard deviation over seeds, in percent."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.streams.studies import ORDERS, STUDIES, Run, orders

Record = dict[str, Any]

_COLUMNS = {
    "Unadapted": "unadapted_accuracy",
    "Online": "online_accuracy",
    "One-pass": "one_pass_accuracy",
    "Worst change": "worst_change",
    "Forgotten": "forgotten",
    "Images a second": "images_per_second",
}


def tables(records: dict[str, Record], seeds: int) -> Iterator[str]:
    """The lines of every table, from records by their runs' names. A row has the seeds that are finished."""
    for study in STUDIES:
        rows = {title: finished for title, runs in study(seeds) if (finished := _of_whole_seeds(runs, records))}
        found = [records[run.name] for runs in rows.values() for run in runs]
        columns = {title: key for title, key in _COLUMNS.items() if any(key in record for record in found)}
        yield from ("", f"### {study.__doc__}", "", _line(["", "Seeds", *columns]), _line(["---"] * (2 + len(columns))))
        for title, runs in rows.items():
            yield _line(
                [title, str(len({run.seed for run in runs})), *(_cell(runs, records, key) for key in columns.values())]
            )
        if study is orders and len(found) == ORDERS:
            online = [100 * record["online_accuracy"] for record in found]
            yield from (
                "",
                f"Online accuracy has mean {np.mean(online):.2f} and variance {np.var(online, ddof=1):.3f}.",
            )


def _of_whole_seeds(runs: list[Run], records: dict[str, Record]) -> list[Run]:
    unfinished = {run.seed for run in runs if run.name not in records}
    return [run for run in runs if run.seed not in unfinished]


def _cell(runs: list[Run], records: dict[str, Record], key: str) -> str:
    if key == "worst_change":
        return f"{100 * min(records[run.name].get(key, np.nan) for run in runs):+.1f}"
    by_seed = defaultdict(list)
    for run in runs:
        if key not in records[run.name]:
            return ""
        by_seed[run.seed].append(records[run.name][key])
    means = np.mean(list(by_seed.values()), 1)
    if key == "images_per_second":
        return f"{means.mean():.0f}"
    return f"{100 * means.mean():.1f}" + (f" ± {100 * means.std(ddof=1):.1f}" if len(means) > 1 else "")


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
