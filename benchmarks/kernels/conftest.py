import time
from typing import Any

import pytest
import torch

from benchmarks.kernels.harness import Bench


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--device", default="cpu")
    parser.addoption("--dtype", default="float32", choices=["float32", "float64", "bfloat16", "float16"])
    parser.addoption("--seconds", type=float, default=0.3, help="how long to time each case")


@pytest.fixture
def bench(benchmark: Any, pytestconfig: pytest.Config) -> Bench:
    option = pytestconfig.getoption
    device, dtype = torch.device(option("device")), getattr(torch, option("dtype"))
    clock = time.process_time if option("benchmark_timer") == "time.process_time" else time.perf_counter
    return Bench(benchmark, device, dtype, option("seconds"), clock)
