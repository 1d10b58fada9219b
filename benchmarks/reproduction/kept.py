"""Finished runs on disk, one JSON file each."""

import json
from pathlib import Path

from filelock import FileLock, Timeout

from benchmarks.reproduction.measure import Bench, Record
from benchmarks.reproduction.studies import Run
from dhd.files import replacing


def recall(bench: Bench, run: Run) -> Record | None:
    """The run's record, unless it is missing or was made with other settings."""
    path = _path(bench, run)
    record = json.loads(path.read_text()) if path.exists() else None
    return record if record and record["settings"] == bench.settings(run) else None


def complete(bench: Bench, run: Run) -> None:
    """Measure and keep the run, unless it is finished or another process is at it."""
    path = _path(bench, run)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(path.with_suffix(".lock"), blocking=False):
            if recall(bench, run) is None:
                record = {"settings": bench.settings(run), **bench.measure(run)}
                with replacing(path) as draft:
                    draft.write_text(json.dumps(record))
    except Timeout:
        return


def _path(bench: Bench, run: Run) -> Path:
    return bench.results / f"reproduction-{bench.preset.name}" / f"{run.name}.json"
