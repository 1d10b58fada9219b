import json

import pytest

from benchmarks import page, results

TEXTS = {path.name: path.read_text("utf-8") for path in page.PAGES[1:]} | {"root": page.PAGES[0].read_text("utf-8")}


@pytest.mark.parametrize("old", ["", "| Other | Header |\n| --- | --- |\n| x | 1 |\n"])
def test_a_marked_table_is_replaced_whatever_it_held(monkeypatch, old):
    monkeypatch.setattr(page, "tables_of", {"a": {"Pairs": lambda: [("Task", "After"), ("x", 2)]}}.get)
    around = "| Not |\n| --- |\n\n<!-- a: Pairs -->\n{}\nText.\n"
    assert page.filled(around.format(old)) == around.format("| Task | After |\n| --- | --- |\n| x | 2 |\n")


@pytest.mark.parametrize("name", TEXTS)
def test_the_tables_are_those_of_the_stored_results(name):
    assert page.filled(TEXTS[name]) == TEXTS[name], "Run python -m benchmarks.page."


def test_every_table_of_a_benchmark_is_on_one_page():
    marked = sorted(found[1:] for text in TEXTS.values() for found in page.MARKED.findall(text))
    assert marked == sorted((name, title) for name in dict(marked) for title in page.tables_of(name))


def test_every_stored_result_says_how_it_was_measured():
    stored = {path.name: json.loads(path.read_text("utf-8")) for path in results.FOLDER.glob("*.json")}
    assert [name for name, one in stored.items() if not all(map(one.get, ("command", "commit", "machine")))] == []
