"""The result of a comparison."""

import csv
import statistics
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from dhd.comparing.kept_runs import Record
from dhd.comparing.plan import UNADAPTED
from dhd.data.tables.cells import as_text
from dhd.files import StrPath, replacing

SCORES = (
    *("accuracy", "mean_class_accuracy", "source_accuracy", "forgetting"),
    *("estimated_accuracy", "check_accuracy", "changed", "im", "bnm", "snd", "seconds"),
)


@dataclass(frozen=True)
class Comparison:
    """Two lists of flat dicts of JSON values. A score that was not measured is None.

    Attributes:
        rows: The unadapted model, then each method: its `method`, the number of `seeds` that finished, how many of
            them `helped` by their verdict (None for a stream, which cannot show a gain), and each score's mean with its
            standard deviation as `<score>_std`.
        runs: Each run's `method`, `seed`, `outcome` and scores, and the `error` that stopped it, if any.
    """

    rows: list[dict[str, Any]]
    runs: list[dict[str, Any]]

    def to_csv(self, path: StrPath) -> None:
        """Write `rows`, with an empty cell for None."""
        with (
            replacing(path) as draft,
            draft.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
        ):
            writer = csv.DictWriter(stream, list(self.rows[0]))
            writer.writeheader()
            writer.writerows({**row, "method": as_text(row["method"])} for row in self.rows)


def tabulate(unadapted: Record, records: dict[tuple[str, int], Record], streams: Collection[str] = ()) -> Comparison:
    """From the scores of the model that went in, and each run's by its method and seed. `streams` have no verdict."""
    before: Record = next((record["before"] for record in records.values() if "before" in record), {})
    runs: list[Record] = []
    for (method, seed), record in records.items():
        if "source_accuracy" in record:
            record = {**record, "forgetting": unadapted["source_accuracy"] - record["source_accuracy"]}
        runs.append({"method": method, "seed": seed, **{key: record.get(key) for key in ("outcome", *SCORES, "error")}})
    rows = [{"method": UNADAPTED, "seeds": None, "helped": None, **_summary([unadapted | before])}]
    for method in dict.fromkeys(run["method"] for run in runs):
        finished = [run for run in runs if run["method"] == method and run["error"] is None]
        helped = None if method in streams else sum(run["outcome"] == "helped" for run in finished)
        rows.append({"method": method, "seeds": len(finished), "helped": helped, **_summary(finished)})
    return Comparison(rows, runs)


def _summary(records: list[Record]) -> dict[str, float | None]:
    summary = {}
    for score in SCORES:
        values = [record[score] for record in records if record.get(score) is not None]
        summary[score] = statistics.mean(values) if values else None
        summary[f"{score}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return summary
