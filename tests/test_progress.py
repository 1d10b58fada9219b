import pytest

from dhd import progress


@pytest.mark.parametrize(
    ("items", "lines"),
    [
        (range(2), []),
        (range(10), ["Training: 20%, about 0:00:40 left", "Training: 80%, about 0:00:10 left"]),
        ((number for number in range(3)), ["Training: 2 done"]),
    ],
)
def test_a_log_gets_a_line_now_and_then(monkeypatch, capsys, items, lines):
    seen = []
    monkeypatch.setattr(progress, "monotonic", lambda: 5 * len(seen))
    for item in progress.track(items, "Training"):
        seen.append(item)
    printed = capsys.readouterr()
    assert (printed.out, printed.err.splitlines()) == ("", lines)
    assert seen == list(range(len(seen)))
