"""Two processes over gloo on loopback. benchmarks/processes.py compares their accuracy with one process's."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import dhd

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("two_processes.py")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def test_two_processes_are_one_run(model, handwritten, same_weights, tmp_path):
    target = torch.stack([model.preprocessing.fit(np.dstack([image] * 3)) for image in handwritten[0][:60]])
    model.save(tmp_path / "m.dhd")
    np.savez(tmp_path / "data.npz", images=target.numpy(), labels=handwritten[1][:60])
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, *launch, f"--master-port={free_port()}", SCRIPT],
        cwd=tmp_path, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True, timeout=600,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr

    alone = runpy.run_path(str(SCRIPT))["gradients"](model, target)
    assert len(alone) >= 20
    for rank in range(2):
        together = torch.load(tmp_path / f"gradients-{rank}.pt")
        for name, expected in alone.items():
            assert (together[name] - expected).norm() < 1e-3 * expected.norm(), name

    assert same_weights(dhd.load(tmp_path / "dann-0.dhd"), dhd.load(tmp_path / "dann-1.dhd"))
    assert sorted(path.name for path in tmp_path.glob("?-*")) == ["0-a.dhd", "0-t.dhd"], done.stderr
    assert not list(tmp_path.glob("*.checkpoint"))
    trained, rest = json.JSONDecoder().raw_decode(done.stdout)
    assert trained["out"] == "t.dhd"
    assert done.stdout[rest:].count("Saved") == 1
