import pickle

import numpy as np
import pytest

from dhd.data.images import spool


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(spool, "_LEAST_BYTES", 1000)


def passed(kept, order):
    """How many had to be fetched."""
    missed = 0
    for index in order:
        content = bytes([index]) * (50 + index)
        if (found := kept.get(index)) is None:
            kept.put(index, content)
            missed += 1
        assert found in (None, content)
    return missed


def test_one_pass_keeps_only_its_end():
    passed(kept := spool.Spool(200), range(200))
    assert min(index for index in range(200) if index in kept) > 185
    assert passed(kept, range(196, 200)) == 0
    assert pickle.loads(pickle.dumps(kept)).get(199) is None


def test_repeated_passes_come_to_keep_everything():
    kept, generator = spool.Spool(200), np.random.default_rng(0)
    assert [passed(kept, generator.permutation(200).tolist()) for _ in range(4)][-1] == 0


def test_it_goes_on_without_a_disk(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    assert passed(spool.Spool(5), [0, 1, 0, 1]) == 4
