import os
from pathlib import Path

import pytest
import torch

from dhd_kernels import _backend
from tests.kernels.host import library

_LIBRARIES = os.environ.get(library.FOLDER_VARIABLE)
if _LIBRARIES:
    BACKENDS = sorted(path.stem for path in Path(_LIBRARIES).glob("*.so"))
else:
    BACKENDS = [*_backend.cpu.available_instruction_sets(), "cuda"]


def _gpu_or_skip():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    device = torch.device("cuda", torch.cuda.current_device())
    assert _backend.launchers[device], "there is a GPU, but no CUDA back end that runs on it"
    return device


@pytest.fixture
def gpu():
    return _gpu_or_skip()


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    """Each kind of device, with its default back end."""
    return _gpu_or_skip() if request.param == "cuda" else torch.device("cpu")


@pytest.fixture(params=BACKENDS)
def backend(request, monkeypatch):
    """Each build of the kernels in turn, as the device whose tensors reach it."""
    name, cpu = request.param, torch.device("cpu")
    if _LIBRARIES:
        monkeypatch.setitem(_backend.launchers, cpu, library.launcher(Path(_LIBRARIES, f"{name}.so")))
        yield cpu
    elif name == "cuda":
        yield _gpu_or_skip()
    else:
        _backend.cpu.use_instruction_set(name)
        yield cpu
        _backend.cpu.use_instruction_set(os.environ.get(_backend.INSTRUCTION_SET_VARIABLE) or "auto")


def pytest_collection_modifyitems(items):
    if _LIBRARIES:
        items[:] = [item for item in items if "backend" in item.fixturenames]
