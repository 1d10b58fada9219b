"""Runs the manual's shell lines. Python starts slowly, so dhd and Python scripts run in this process."""

import argparse
import io
import os
import re
import runpy
import shlex
import subprocess
import sys
import warnings
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
from typer.core import TyperCommand

from dhd.cli import main

ROOT = Path(__file__).parents[1]
# CI makes the environment in which the tests run, so these are the only lines that are passed over.
INSTALLING = r"pip install (-e )?'?\.(\[\w+\])?'?|(\.|source) \.venv/bin/activate|python3? -m venv \.venv"


def run_script(script):
    """Each line has to succeed. Returns what they printed."""
    printed = b""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.shlex(line, posix=True, punctuation_chars=True)
        words.whitespace_split = True
        stages = [[]]
        for word in words:
            if word == "|":
                stages.append([])
            else:
                stages[-1].append(word)
        piped = b""
        for stage in filter(None, stages):
            piped = _run_stage(stage, piped)
        printed += piped
    return printed.decode(errors="replace")


def _run_stage(words, stdin):
    files = {}
    while len(words) > 2 and words[-2] in "<>":
        files[words[-2]], words = Path(words[-1]), words[:-2]
    assert not {"&&", "||", ";", "&", ">>", ">&", "(", "<", ">"} & set(words), f"One command a line, please: {words}"
    with pytest.MonkeyPatch.context() as patch:
        while re.match(r"\w+=", words[0]):
            patch.setenv(*words.pop(0).split("=", 1))
        printed = _run(words, files["<"].read_bytes() if "<" in files else stdin, patch)
    if ">" in files:
        files[">"].write_bytes(printed)
    return b"" if ">" in files else printed


def _run(words, stdin, patch):
    line = " ".join(words)
    if re.fullmatch(INSTALLING, line):
        return b""
    if words[0] == "cd":
        os.chdir(words[1])
        return b""
    if words[0] == "make":  # These start the tests or the demo, which has a test of its own.
        return subprocess.check_output([*words, "--dry-run"], cwd=ROOT)
    if words[0] == "torchrun":  # tests/training/test_processes.py runs the launcher.
        words = words[words.index("-m") + 1 :]
    if words[0] == "dhd":
        with _as_a_process(words, stdin, patch) as printed:
            main()
    elif line.startswith("python -m benchmarks."):
        with _as_a_process(words[2:], stdin, patch) as printed:
            _parse_only(words[2], patch)
    elif words[0] == "python" and words[1].endswith(".py"):
        with _as_a_process(words[1:], stdin, patch) as printed:
            runpy.run_path(words[1], run_name="__main__")
    else:
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        return subprocess.check_output(words, input=stdin)
    return printed.getvalue()


@contextmanager
def _as_a_process(arguments, stdin, patch):
    printed = io.BytesIO()
    stdout = io.TextIOWrapper(printed, "utf-8", write_through=True)
    patch.setattr(sys, "argv", arguments)
    patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
    status = 0
    try:
        with redirect_stdout(stdout):
            yield printed
    except SystemExit as stop:
        status = stop.code
    stdout.detach()
    assert not status, shlex.join(arguments)


def _parse_only(module, patch):
    """A benchmark needs outside data and minutes to hours, so it is stopped once it has accepted its arguments."""
    parse = argparse.ArgumentParser.parse_args
    patch.setattr(TyperCommand, "invoke", lambda *_: None)
    patch.setattr(argparse.ArgumentParser, "parse_args", lambda *given: (parse(*given), sys.exit(0)))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # That a test has imported the module.
        runpy.run_module(module, run_name="__main__")
