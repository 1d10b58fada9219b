"""Runs the kernel benchmarks, and writes their table and plot.

python -m benchmarks.kernels                               rewrites the table of floors in docs/kernels.md
python -m benchmarks.kernels --out DIR [PYTEST OPTION]...  writes the whole table, a plot and the timings in DIR
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.kernels import report

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--out", type=Path)
    parser.add_argument("--timings", type=Path, nargs="+", help="report earlier runs' timings.json, and run nothing")
    arguments, pytest_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        timings = arguments.timings or [folder / "timings.json"]
        if not arguments.timings:
            command = [sys.executable, "-m", "pytest", "-q", str(HERE), "--benchmark-quiet"]
            command += [] if arguments.out else ["-k", "fused or floor"]
            subprocess.run([*command, f"--benchmark-json={timings[0]}", *pytest_options], check=True)
        results = report.Results.read(timings)
    table = report.table(results)
    print(table)
    if arguments.out:
        (arguments.out / "kernels.md").write_text(table)
        report.plot(results, arguments.out / "kernels.png")
    else:
        report.replace_table(DOCS / "kernels.md", report.summary(results))


if __name__ == "__main__":
    main()
