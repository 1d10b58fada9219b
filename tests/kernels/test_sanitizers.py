"""Runs every test that takes `backend` again, on the sources built with AddressSanitizer and UBSan.

The builds are each instruction set that this processor has, sixteen lanes if it lacks AVX-512, and the CUDA
source on host threads. A child pytest runs them, since the sanitizer must load before Python does.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import dhd_kernels
from tests.kernels.host import library

pytestmark = pytest.mark.slow


def runtime(name):
    command = [library.COMPILER, f"-print-file-name={name}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def run_on(names, folder):
    folder.mkdir()
    for name in names:
        library.build(name, folder)
    environment = {
        **os.environ,
        library.FOLDER_VARIABLE: str(folder),
        # AddressSanitizer must find the C++ runtime at start-up, or torch's first exception aborts.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
        "ASAN_OPTIONS": "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=16",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "OMP_WAIT_POLICY": "passive",
    }
    # Capturing file descriptors would swallow the report of a sanitizer that aborts.
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-xq",
        "--capture=sys",
        "-p",
        "no:cacheprovider",
        library.HERE.parent,
    ]
    return subprocess.run(command, env=environment, cwd=library.ROOT, capture_output=True, text=True)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("preloading the sanitizer needs Linux")
    cpu = dhd_kernels.backends()["cpu"]["available_instruction_sets"]
    groups = {"cpu": cpu if "avx512" in cpu else [*cpu, "sixteen_lanes"], "cuda_on_host_threads": ["shim"]}
    folder = tmp_path_factory.mktemp("sanitized")
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        return {group: pool.submit(run_on, names, folder / group) for group, names in groups.items()}


@pytest.mark.parametrize("group", ["cpu", "cuda_on_host_threads"])
def test_passes_under_the_sanitizers(runs, group):
    run = runs[group].result()
    assert run.returncode == 0, run.stdout[-4000:] + run.stderr[:4000]
