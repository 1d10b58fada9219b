"""What a few labels are worth: python -m benchmarks.labels DATA WORK [--plot FILE]. A stopped run goes on."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.labels.measure import Task
from benchmarks.labels.tables import COUNTS, plot, tables

PAIRS = {
    "solar": ("mono", "poly"),
    "waste": ("bench", "web"),
    "aerial": ("ucmerced", "rsscn7"),
    "signs": ("german", "belgian"),
}
REAL = [(f"{pair}/{a}", f"{pair}/{b}") for pair, both in PAIRS.items() for a, b in (both, both[::-1])]
OFFICE = [(a, b) for a in ("amazon", "dslr", "webcam") for b in ("amazon", "dslr", "webcam") if a != b]


def runs(draws: int, curve_draws: int) -> Iterator[tuple[tuple[str, str], list[tuple]]]:
    """Each task with some of its runs, as a method of `Task` and its arguments. The main figures come first."""
    for task in REAL:
        yield task, [("with_labels", "suggested", 50, seed) for seed in range(draws)]
        yield task, [("without_labels", 0), *(("regression", 50, seed) for seed in range(draws)), ("promises", 50, 0)]
        yield task, [("teachers_alone", 50, 25)]
        yield task, [("with_labels", "a tenth wrong", 50, seed) for seed in range(draws)]
    yield REAL[0], [("seconds",)]
    for task in OFFICE:
        yield task, [("with_labels", "suggested", 62, 0)]
    for seed in range(curve_draws):
        for task in REAL:
            yield task, [("with_labels", how, count, seed) for how in ("suggested", "random") for count in COUNTS]
        for task in REAL:
            yield task, [("forgetting", 50, seed)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder with shifts/ and office31/.")
    parser.add_argument("work", type=Path, help="A folder for the source models and the results so far.")
    parser.add_argument("--draws", type=int, default=5)
    parser.add_argument("--curve-draws", type=int, default=1)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--no-runs", action="store_true", help="Only show the results so far.")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    log = options.work / "results.jsonl"
    rows = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []
    task = None
    for (source, target), wanted in () if options.no_runs else runs(options.draws, options.curve_draws):
        if task is None or (task.source, task.target) != (source, target):
            task = Task(options.data, options.work, source, target)
        for run in wanted:
            key = {"task": f"{source}→{target.rpartition('/')[2]}", "run": list(run)}
            if not any(key.items() <= row.items() for row in rows):
                rows.append(key | getattr(task, run[0])(*run[1:]))
                with log.open("a") as file:
                    print(json.dumps(rows[-1]), file=file)
    print("\n".join(tables(rows)))
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
