"""Runs the kernel benchmarks, and prints their table.

python -m benchmarks.kernels [PYTEST OPTION]...            stores the results, for python -m benchmarks.page
python -m benchmarks.kernels --out DIR [PYTEST OPTION]...  writes the table, a plot and the timings in DIR instead
"""

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import page, results
from benchmarks.kernels import plot, tables

HERE = Path(__file__).parent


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
            subprocess.run([*command, f"--benchmark-json={timings[0]}", *pytest_options], check=True)
        runs = [one["extra_info"] for file in timings for one in json.loads(file.read_text())["benchmarks"]]
    setting = runs[0]["setting"]
    runs = [{key: value for key, value in run.items() if key != "setting"} for run in runs]
    table = f"{setting}, in multiples of the floor's time:\n\n{page.markdown(tables.beside_the_floor(runs))}"
    print(table)
    if arguments.out:
        (arguments.out / "kernels.md").write_text(table, "utf-8")
        plot.draw(runs, setting, arguments.out / "kernels.png")
    else:
        command_line = shlex.join(["python", "-m", "benchmarks.kernels", *pytest_options])
        results.keep("kernels", command_line, {"setting": setting, "runs": runs})


if __name__ == "__main__":
    main()
