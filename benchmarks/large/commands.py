"""Running `dhd` in a process of its own, and what that and the processes under it cost. Linux only."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import psutil

_SECONDS_APART = 0.25


class Spent(NamedTuple):
    """Seconds so far: on the clock, on the CPU in all processes, and in those that are not Ray's workers."""

    clock: float
    cpu: float
    head: float


class Run(NamedTuple):
    """What was spent up to the `first` and the `last` line of output and to the `end`, and its own peak memory."""

    first: Spent
    last: Spent
    end: Spent
    megabytes: float
    lines: list[bytes]


def run(*arguments: object) -> Run:
    """With an empty feature cache. Its memory is read from /proc, since `getrusage` would count this process's too."""
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "dhd", *map(str, arguments)]
        meter = _Meter(psutil.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"DHD_CACHE": cache}))
        chunks, moments = list[bytes](), list[Spent]()

        def read() -> None:
            while chunk := meter.process.stdout.read1():
                chunks.append(chunk)
                moments.append(meter.spent())

        (reader := Thread(target=read)).start()
        while meter.look():
            time.sleep(_SECONDS_APART)
        reader.join()
    if meter.process.wait():
        raise SystemExit(f"{' '.join(command)} failed.")
    return Run(moments[0], moments[-1], meter.spent(), meter.peak, b"".join(chunks).splitlines())


class _Meter:
    def __init__(self, process: psutil.Popen) -> None:
        self.process, self.peak, self._started = process, 0.0, time.monotonic()
        self._seconds, self._workers = dict[int, float](), set[int]()

    def look(self) -> bool:
        """Whether the command is still running."""
        family: Sequence[psutil.Process] = [self.process, *self.process.children(recursive=True)]
        for one in family:
            with suppress(psutil.Error):
                self._seconds[one.pid] = sum(one.cpu_times()[:2])
                self._workers |= {one.pid} if "MapWorker" in " ".join(one.cmdline()) else set()
        if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text()):
            self.peak = int(peak[1]) * 1024 / 1e6
        return self.process.status() != psutil.STATUS_ZOMBIE

    def spent(self) -> Spent:
        seconds = self._seconds.copy()
        head = sum(spent for pid, spent in seconds.items() if pid not in self._workers)
        return Spent(time.monotonic() - self._started, sum(seconds.values()), head)
