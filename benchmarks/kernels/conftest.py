import time
from collections.abc import Iterator
from typing import Any

import pytest
import torch

from benchmarks.kernels.harness import PEERS, Bench
from dhd_kernels._backend import cpu


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", default="cpu")
    parser.addoption("--dtype", default="float32", choices=["float32", "float64", "bfloat16", "float16"])
    parser.addoption("--seconds", type=float, default=0.3, help="how long to time each case")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "contender" in metafunc.fixturenames:
        fused = cpu.available_instruction_sets() if metafunc.config.getoption("device") == "cpu" else ["fused"]
        metafunc.parametrize("contender", [*fused, *PEERS], indirect=True)


@pytest.fixture
def contender(request: pytest.FixtureRequest) -> Iterator[str]:
    """The fused op, on each instruction set if this is a CPU, and then its peers."""
    if request.param in cpu.available_instruction_sets():
        cpu.use_instruction_set(request.param)
    yield request.param
    cpu.use_instruction_set("auto")


@pytest.fixture
def bench(benchmark: Any, pytestconfig: pytest.Config) -> Bench:
    option = pytestconfig.getoption
    device, dtype = torch.device(option("device")), getattr(torch, option("dtype"))
    clock = time.process_time if option("benchmark_timer") == "time.process_time" else time.perf_counter
    return Bench(benchmark, device, dtype, option("seconds"), clock)
