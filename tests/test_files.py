"""A write that fails leaves the old file whole."""

import resource
import signal
from contextlib import contextmanager

import pytest

import dhd
from dhd.training.checkpoint import Checkpoint


@contextmanager
def room_for(size):
    """The kernel then fails a longer write part-way, as it does on a full disk."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.filterwarnings("ignore:.*left from a stopped run")
@pytest.mark.parametrize("kind", ["model", "predictions", "checkpoint"])
def test_a_full_disk(kind, model, printed, tmp_path):
    write = {
        "model": model.save,
        "predictions": model.predict(printed[0][:200]).to_csv,
        "checkpoint": lambda path: Checkpoint(path, {}, resume=False).write(model.modules.state_dict()),
    }[kind]
    path = tmp_path / "old"
    path.write_text("whole")
    with pytest.raises(dhd.DhdError, match=r"old: cannot be written \(.*too large"), room_for(1000):
        write(path)
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "whole")]
