import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from dhd.cli import app
from dhd.data.cache import EmbeddingCache, cache_bytes, cache_limit
from dhd.errors import DhdError

KEY = "0123456789abcdef" * 2
RUN = f"""
import sys, numpy as np
from dhd.data.cache import EmbeddingCache
cache, own = EmbeddingCache({KEY!r}), float(sys.argv[1])
print(flush=True), input()
print([cache.put({{bytes([number]): np.full(8, own)}})[bytes([number])].tolist() for number in range(60)])
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("DHD_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def command(*arguments):
    return CliRunner().invoke(app, ["cache", *arguments], catch_exceptions=False).stdout


def test_two_runs_that_write_at_once_end_with_the_same_features(folder):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    runs = [subprocess.Popen([sys.executable, "-W", "error", "-c", RUN, own], **pipes) for own in "12"]
    for run in runs:
        run.stdout.readline()
    for run in runs:
        print(file=run.stdin, flush=True)
    first, second = (json.loads(run.communicate()[0]) for run in runs)
    stored = EmbeddingCache(KEY).get([bytes([number]) for number in range(60)])
    assert first == second == [stored[bytes([number])].tolist() for number in range(60)]


def test_the_command_shows_and_clears_only_the_caches_files(folder):
    empty = {"path": str(folder), "bytes": 0, "freed_bytes": 0, "limit_bytes": 5_000_000_000}
    assert json.loads(command("--json", "--clear")) == empty
    cache = EmbeddingCache(KEY)
    cache.put({b"a": np.ones(1000)})
    (folder / "comparisons").mkdir()
    (folder / "comparisons" / f"{KEY}.json").write_text("{}")
    (folder / "notes.sqlite").write_text("mine")
    size = cache.path.stat().st_size + 2
    assert json.loads(command("--json"))["bytes"] == size
    assert f"{folder} holds {size / 1000:.1f} kB" in command()
    assert json.loads(command("--clear", "--json")) == empty | {"freed_bytes": size}
    assert [path.name for path in folder.rglob("*.*")] == ["notes.sqlite"]


@pytest.mark.filterwarnings("error")
def test_a_run_goes_on_after_the_cache_is_cleared(folder):
    cache = EmbeddingCache(KEY)
    cache.put({b"a": np.ones(2)})
    command("--clear")
    cache.put({b"b": np.ones(2)})
    assert list(cache.get([b"a", b"b"])) == [b"b"]


@pytest.mark.parametrize("damage", [b"\xff" * 8, bytes(8), b"\1" * 7, None, "text", np.float32([1, 3]).tobytes()])
def test_a_damaged_entry_is_forgotten_and_stored_again(folder, damage):
    EmbeddingCache(KEY).put(dict.fromkeys([b"a", b"b", b"c"], np.ones(2)))
    cache = EmbeddingCache(KEY)
    with closing(sqlite3.connect(cache.path)) as database, database:
        database.execute("UPDATE features SET row = ? WHERE substr(key, -1) = ?", (damage, b"b"))
    assert sorted(cache.get([b"a", b"b", b"c"])) == [b"a", b"c"]
    cache.put({b"b": np.full(2, 5)})
    assert cache.get([b"b"])[b"b"].tolist() == [5, 5]


def fill(cache, first, count):
    digests = [number.to_bytes(2) for number in range(first, first + count)]
    cache.put(dict.fromkeys(digests, np.ones(2000)))
    return digests


def test_what_was_used_longest_ago_goes_first_whatever_its_key(folder, monkeypatch):
    monkeypatch.setenv("DHD_CACHE_LIMIT", "1 MB")
    one, other, abandoned = (EmbeddingCache(digit * 32) for digit in "123")
    forgotten = fill(abandoned, 0, 10)
    used_again, stale, recent = fill(one, 0, 20), fill(one, 20, 20), fill(other, 0, 40)
    (folder / "notes.sqlite").write_bytes(bytes(2_000_000))
    assert len(one.get(used_again)) == 20
    newest = fill(other, 40, 46)
    assert 700_000 < cache_bytes() <= 1_000_000
    assert not abandoned.get(forgotten)
    assert len(one.get(stale)) < 20
    assert (len(one.get(used_again)), len(other.get(recent)), len(other.get(newest))) == (20, 40, 46)
    assert (folder / "notes.sqlite").exists()


@pytest.mark.parametrize("seed", range(2))
def test_it_never_stays_over_its_limit_and_always_returns_what_was_put(folder, monkeypatch, seed):
    monkeypatch.setenv("DHD_CACHE_LIMIT", "200kB")
    random = np.random.default_rng(seed)
    for _ in range(12):
        rows = {random.bytes(16): random.random(1000, np.float32) for _ in range(random.integers(1, 70))}
        held = EmbeddingCache(random.choice(["a", "b"]) * 32).put(rows)
        assert all(np.array_equal(held[digest], row) for digest, row in rows.items())
        assert cache_bytes() <= 200_000


def test_another_versions_file_makes_room_first(folder, monkeypatch):
    monkeypatch.setenv("DHD_CACHE_LIMIT", "0.5MB")
    cache, other = EmbeddingCache(KEY), folder / f"{KEY}02.sqlite"
    first = fill(cache, 0, 20)
    other.write_bytes(bytes(300_000))
    second = fill(cache, 20, 20)
    assert (other.exists(), len(cache.get(first + second))) == (False, 40)


@pytest.mark.parametrize("text", ["much", "-1", "5 GiB", "1e9"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, text):
    monkeypatch.setenv("DHD_CACHE_LIMIT", text)
    with pytest.raises(DhdError, match="DHD_CACHE_LIMIT is a size"):
        cache_limit()
