"""The tables of docs/scale.md, from the stored results."""

from benchmarks.page import Rows
from benchmarks.results import kept

IMAGES, MACHINES, CORES = 10_000_000, 8, 16
_WITH_RAY = "The same with `--ray`"


def growth() -> Rows:
    stored = kept("large-growth")
    counts = " and ".join(f"{count:,}" for count in stored["images"])
    yield "Command", f"CPU seconds at {counts} files", "Times", "Peak MB", "Times"
    for name, (few, many) in stored["runs"].items():
        pairs = ((few[unit], many[unit]) for unit in ("cpu", "megabytes"))
        yield name, *(cell for one, ten in pairs for cell in (f"{one:.0f} and {ten:.0f}", f"{ten / one:.2f}"))


def throughput() -> Rows:
    """A busy machine's clock says nothing."""
    stored = kept("large-throughput")
    rows = {"CPU ms an image, once started": "cpu ms", f"CPU seconds for all {stored['images']:,}": "cpu"}
    if stored["quiet"]:
        rows |= {"Clock ms an image, once started": "clock ms", "Clock seconds for all": "clock"}
    yield "Cost", "One process", f"Ray, {stored['cores']} workers", "Ray's throughput, %"
    for name, key in rows.items():
        plain, ray = stored["plain"][key], stored["ray"][key]
        yield name, f"{plain:.1f}", f"{ray:.1f}", f"{100 * plain / ray:.0f}"


def ten_million() -> Rows:
    """A small file's cost is the difference between the two sizes, which leaves out the start."""
    large, small = kept("large-throughput"), kept("large-growth")
    (few, many), added = small["runs"][_WITH_RAY], small["images"][1] - small["images"][0]
    cpu, head, megabytes = ((many[unit] - few[unit]) / added for unit in ("cpu", "head", "megabytes"))
    backbone, workers = (large["ray"]["cpu ms"] - large["ray"]["head ms"]) / 1000, MACHINES * CORES
    yield "Part", "Measured, an image", "For ten million"
    for name, seconds, among in (
        ("DINOv2 on the workers", backbone, workers),
        ("The small net on the workers", cpu - head, workers),
        ("Listing, scheduling and writing on the head", head, 1),
    ):
        cores = f"{among} core{'s' * (among > 1)}"
        yield name, f"{1000 * seconds:.3g} ms", f"{IMAGES * seconds / among / 60:.3g} minutes on {cores}"
    size = large["bytes an image"]
    rate = f"{size * workers / backbone / 1e6:.0f} MB a second at DINOv2's pace"
    yield "Reading the files", f"{size / 1000:.0f} kB", f"{IMAGES * size / 1e9:.0f} GB, or {rate}"
    yield "The head's memory", f"{1e6 * megabytes:.0f} bytes", f"{IMAGES * megabytes / 1000:.1f} GB"


def rare() -> Rows:
    yield (
        *("Rare digit", "In the source", "Found in round 1", "In round 2"),
        *("Its recall", "Without the search", "Other digits", "Without the search"),
    )
    for case in kept("large-rare")["cases"]:
        scores = (case[way][score] for score in ("recall", "others") for way in ("searched", "not searched"))
        yield case["digit"], "Yes" if case["known"] else "No", *case["found"], *scores


TABLES = {"Growth": growth, "Throughput": throughput, "Ten million": ten_million, "Rare": rare}
