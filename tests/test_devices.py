import threading
import warnings
from contextlib import ExitStack

import pytest
import torch
from torch import backends

import dhd
from dhd import devices
from dhd.devices import exact_float32, resolve_device, send

CUDA = torch.device("cuda")
OPERATIONS = backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul


@pytest.fixture
def a_card_that_was_not_built_for(monkeypatch):
    """torch finds it and can fill its memory with zeros, but warns, and has no kernel for it."""

    def launch(*_, **__):
        warnings.warn("This card's capability is not supported", stacklevel=1)
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "zeros", lambda *_, **__: torch.tensor(0.0))
    monkeypatch.setattr(torch, "ones", launch)
    devices._automatic_device.cache_clear()
    yield
    devices._automatic_device.cache_clear()


def test_auto_falls_back_with_one_warning(a_card_that_was_not_built_for):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [resolve_device("auto").type for _ in range(3)] == ["cpu"] * 3
    assert ["no kernel image" in str(warning.message) for warning in caught] == [True]


@pytest.mark.filterwarnings("ignore:This card")
def test_a_device_that_was_asked_for_does_not_fall_back(a_card_that_was_not_built_for):
    with pytest.raises(dhd.DhdError, match=r"'cuda' cannot be used: CUDA error: no kernel image .* device$"):
        resolve_device("cuda")


def test_only_cuda_copies_without_waiting():
    class Spy:
        def to(self, _, non_blocking):
            return non_blocking

    assert [send(Spy(), torch.device(name)) for name in ("cuda:1", "mps", "cpu")] == [True, False, False]


def settings():
    """The newer settings, and what reading the older ones gives."""
    found = [operation.fp32_precision for operation in (*OPERATIONS, backends.mkldnn.matmul)]
    for read in (lambda: backends.cudnn.allow_tf32, torch.get_float32_matmul_precision):
        try:
            found.append(read())
        except RuntimeError:
            found.append("refused")
    return found


@pytest.mark.parametrize(
    "choose",
    [
        lambda: None,
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(backends.cudnn, "allow_tf32", False),
        lambda: setattr(backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(backends.cudnn.rnn, "fp32_precision", "ieee"),
    ],
)
def test_tf32_is_off_inside_and_the_callers_choice_returns(choose):
    start = settings()
    with ExitStack() as undo:
        devices._forbid_tf32(undo)  # Only so that this test's own choice is undone.
        backends.cudnn.allow_tf32 = True
        choose()
        chosen = settings()
        with pytest.raises(KeyError), exact_float32(CUDA):  # noqa: PT012
            with exact_float32(CUDA):
                pass
            assert [operation.fp32_precision for operation in OPERATIONS] == ["ieee"] * 3
            assert settings().count("refused") <= chosen.count("refused")
            raise KeyError
        assert settings() == chosen
    assert settings() == start


def test_tf32_stays_off_until_the_last_thread_has_finished():
    start, entered, leave = settings(), threading.Event(), threading.Event()

    def other():
        with exact_float32(CUDA):
            entered.set()
            leave.wait()

    thread = threading.Thread(target=other, daemon=True)
    with exact_float32(CUDA):
        thread.start()
        entered.wait()
    during = backends.cudnn.conv.fp32_precision
    leave.set()
    thread.join()
    assert (during, settings()) == ("ieee", start)
