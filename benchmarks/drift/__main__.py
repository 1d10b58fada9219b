"""The figures of docs/drift.md, in percent. Finished studies stay in RESULTS/drift, and are not run again."""

import argparse
import json
import re
from itertools import permutations
from pathlib import Path

import numpy as np

from benchmarks.drift.cameras import new_cameras
from benchmarks.drift.service import FOREIGN, in_service
from benchmarks.drift.unknown import open_set
from dhd.model.backbones import DEFAULT_PRETRAINED, SMALL

OFFICE = ("amazon", "webcam", "dslr")
# A function, the backbone, and the domains that it is given.
STUDIES = [
    *((in_service, DEFAULT_PRETRAINED, (source,)) for source in FOREIGN),
    *((open_set, DEFAULT_PRETRAINED, pair) for pair in (*permutations(OFFICE, 2), ("waste/bench", "waste/web"))),
    (new_cameras, DEFAULT_PRETRAINED, OFFICE),
    (new_cameras, SMALL, ("usps", "mnist", "mnistm")),
]


def main() -> None:
    """Run what is missing, and print each figure's mean and standard deviation over the seeds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--only", default="", help="Run only the studies whose file name matches this pattern.")
    arguments = parser.parse_args()
    folder = arguments.results / "drift"
    folder.mkdir(parents=True, exist_ok=True)
    for study, backbone, names in STUDIES:
        stem = "_".join([study.__name__, *names]).replace("/", "-")
        for seed in arguments.seeds:
            path = folder / f"{stem}.{seed}.json"
            if re.search(arguments.only, path.name) and not path.exists():
                path.write_text(json.dumps(study(arguments.data, backbone, seed, *names)))
        if runs := [json.loads(path.read_text()) for path in folder.glob(f"{stem}.*.json")]:
            print(f"{stem}, {len(runs)} seed(s)")
            for row, figures in runs[0].items():
                cells = (f"{name} {_spread([run[row][name] for run in runs])}" for name in figures)
                print(f"  {row}: {'; '.join(cells)}", flush=True)


def _spread(shares: list[float]) -> str:
    return f"{100 * np.mean(shares):.1f}" + (f" ± {100 * np.std(shares, ddof=1):.1f}" if len(shares) > 1 else "")


if __name__ == "__main__":
    main()
