"""A write that fails leaves the old file whole."""

import os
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


def test_a_replaced_file_keeps_its_permissions(model, tmp_path):
    (path := tmp_path / "private.dhd").touch(0o600)
    model.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_what_a_file_must_not_replace(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (tmp_path / "kept").touch(0o400)
    for name, cause in [("pipe", "a pipe"), ("kept", "read-only"), ("-", "standard output"), ("s3://a/m.dhd", "URL")]:
        with pytest.raises(dhd.DhdError, match=cause):
            model.save(name)
    assert {path.name: path.stat().st_size for path in tmp_path.iterdir()} == {"pipe": 0, "kept": 0}
