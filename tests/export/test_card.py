import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dhd_export.card import _verbatim

pytestmark = pytest.mark.slow


def test_the_card_says_what_goes_in_and_out_and_where_it_came_from(exports):
    for exported in exports.values():
        card = exported.card.read_text(encoding="utf-8")
        assert all(f"## `{file.name}`" in card for file in exported.files)
        assert "| `images` | input | uint8 `[N, H, W, 3]` |" in card
        assert "| `target_logits` | output | float32 `[N, 3]` |" in card
        (row,) = (
            line for line in card.splitlines() if line.startswith("| `probabilities` | output | float32 `[N, 3]`")
        )
        assert row.endswith(f"| {exported.difference:.1e} |")
        assert all(f"\n    {line}\n" in card for line in ("0: cat", "2: 猫", "1. drawn at random", "method: none"))


@settings(derandomize=True, deadline=None, database=None, max_examples=50)
@given(st.lists(st.sampled_from(["\n", "\r", "\u2028", "\udc80", "<b>", "# ", "```", "![a](b)", " ", "é"])))
def test_a_name_stays_one_line_of_text(parts):
    block = _verbatim([f"0: {''.join(parts)}", "1: b"])
    assert [token.type for token in MarkdownIt().parse(block.encode().decode())] == ["code_block"]
    assert len(block.splitlines()) == 2
