"""The tables of docs/drift.md: python -m benchmarks.drift DATA RESULTS. Finished studies stay in RESULTS/drift."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

from benchmarks.accuracy.domains import DIGITS
from benchmarks.accuracy.studies import DINO, RESNET, SABOTAGES, SMALL
from benchmarks.drift.measure import ACCEPT, FULL_LENGTH, KNOWN, OFFICE, RARE, STREAM, WRECKED_STREAM, Bench
from benchmarks.drift.tables import tables

# The backbone, the source, the targets in turn (none for detection), and the case.
Study = tuple[str, str, tuple[str, ...], str]


def studies() -> Iterator[Study]:
    """Those of one seed."""
    for backbone, sources in (DINO, (*OFFICE, KNOWN)), (RESNET, (*OFFICE, KNOWN)), (SMALL, (*DIGITS, RARE)):
        yield from ((backbone, source, (), "") for source in sources)
    for backbone in DINO, RESNET:
        for source, target in ("amazon", "dslr"), ("webcam", "amazon"), ("dslr", "amazon"), ("webcam", "dslr"):
            yield backbone, source, (target,), ""
        yield backbone, "webcam", ("dslr",), ACCEPT
        yield from _every_case(backbone, "amazon", "webcam", "dslr")
    yield SMALL, "mnist", ("mnistm",), ""
    yield SMALL, "usps", ("mnist",), ""
    yield SMALL, "mnist", ("usps",), FULL_LENGTH
    yield from _every_case(SMALL, "mnist", "usps", "mnistm")


def _every_case(backbone: str, source: str, first: str, second: str) -> Iterator[Study]:
    yield from ((backbone, source, (first,), case) for case in ("", STREAM, WRECKED_STREAM, *SABOTAGES))
    yield backbone, source, (first, second), ""


def main() -> None:
    """Run what is missing, and print the tables of all that RESULTS holds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--seeds", type=int, nargs="*", default=[0, 1, 2])
    parser.add_argument("--only", default="", help="Run only the studies whose file name matches this pattern.")
    arguments = parser.parse_args()
    folder = arguments.results / "drift"
    folder.mkdir(parents=True, exist_ok=True)
    found: dict[Study, list[dict]] = {}
    for study in studies():
        backbone, source, targets, case = study
        stem = "_".join(["drift", backbone.split("/")[-1], source, *targets, case]).replace(" ", "-")
        for seed in arguments.seeds:
            path = folder / f"{stem}.{seed}.json"
            if re.search(arguments.only, path.name) and not path.exists():
                bench = Bench(arguments.data, arguments.results, backbone, seed)
                result = bench.adaptation(source, targets, case) if targets else bench.detection(source)
                path.write_text(json.dumps(result))
        if paths := sorted(folder.glob(f"{stem}.*.json")):
            found[study] = [json.loads(path.read_text()) for path in paths]
    print("\n".join(tables(found)))


if __name__ == "__main__":
    main()
