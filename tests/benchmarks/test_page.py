from benchmarks.page import filled

PAGE = "<!-- a: Pairs -->\n| Task | Before |\n| --- | --- |\n| x | 1 |\n\nText.\n"


def test_a_marked_table_is_replaced_without_what_was_not_run():
    printed = "### Pairs\n\n| Task | Before | After |\n| --- | --- | --- |\n| x | 2 |  |\n| y |  |  |\n"
    assert filled(PAGE, printed) == PAGE.replace("1", "2")


def test_another_benchmarks_table_or_an_empty_one_changes_nothing():
    for table in "|  | Seeds |\n| --- | --- |\n| x | 3 |\n", "| Task | Before |\n| --- | --- |\n| x |  |\n":
        assert filled(PAGE, f"### Pairs\n\n{table}") == PAGE
