"""What nvcc makes of the CUDA kernels for each card of the default build. This needs no GPU."""

import re
import shutil
import subprocess

import pytest

from tests.kernels.host.library import ROOT

NVCC = shutil.which("nvcc")
CARDS = re.findall(r"(\d+)-real", (ROOT / "csrc/cuda/toolkit.cmake").read_text("utf-8"))
SIXTEEN_BYTES = r"\.global\S*\.(v4\.[a-z]32|v2\.[a-z]64)\s"

pytestmark = [pytest.mark.slow, pytest.mark.skipif(NVCC is None, reason="no nvcc on PATH")]


@pytest.fixture(scope="module", params=CARDS, ids="sm_{}".format)
def compiled(request, tmp_path_factory):
    """The report of ptxas, and each kernel's PTX by its mangled name."""
    folder = tmp_path_factory.mktemp("nvcc")
    command = [NVCC, "-std=c++17", "-O3", "-DNDEBUG", "-DDHD_TARGET=cuda", f"-I{ROOT / 'csrc'}"]
    command += [f"-arch=sm_{request.param}", "--cubin", "--keep", "-Xptxas", "-v", ROOT / "csrc/cuda/losses.cu"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    entries = (folder / "losses.ptx").read_text("utf-8").split(".entry ")[1:]
    kernels = {name: code for name, _, code in (entry.partition("(") for entry in entries) if "run_items" in name}
    # Six ops in four types, each with a forward and a backward at least.
    assert len(kernels) >= 48
    return run.stdout + run.stderr, kernels


def test_no_kernel_spills_a_register_or_uses_the_stack(compiled):
    report, kernels = compiled
    used = dict(re.findall(r"Function properties for (\S+)\s+(.*)", report))
    nothing = "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"
    assert {name: used[name] for name in kernels if used[name] != nothing} == {}


def test_logits_and_gradients_move_sixteen_bytes_at_a_time(compiled):
    _, kernels = compiled
    writers = [name for name in kernels if "Differentiate" in name]
    # A margin's gradient is made without reading the logits.
    readers = [name for name in kernels if not (name in writers and "Margin" in name)]
    assert len(writers) == 24
    assert [name for name in readers if not re.search(f"ld{SIXTEEN_BYTES}", kernels[name])] == []
    assert [name for name in writers if not re.search(f"st{SIXTEEN_BYTES}", kernels[name])] == []
