"""Every verb and method, away from the CPU. A child process runs them, since a pretend device cannot be removed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("device", ["pretend", "cuda"])
def test_everything_runs_there(device, tmp_path):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    command = [sys.executable, "-m", "tests.training.on_a_device", device, tmp_path]
    run = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr[-4000:]
    outcomes = json.loads(run.stdout)
    assert len(outcomes) > 60
    failures = [f"{name}\n{trace}" for name, trace in outcomes.items() if trace]
    assert not failures, "\n".join(failures)
