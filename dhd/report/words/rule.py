"""A calibrated model's rule in sentences, from its record in the file."""

from collections.abc import Iterator, Mapping
from typing import Any


def rule_sentences(rule: Mapping[str, Any]) -> Iterator[str]:
    """What it promises, and what that costs."""
    sure = f"With {100 * rule['confidence']:g}% confidence"
    if rule["error"] is not None:
        yield f"{sure}, at most {100 * rule['error']:g}% of the answers that need no review are wrong."
    for name, recall in rule["recall"].items():
        yield f"{sure}, at least {100 * recall:g}% of the class {name!r} is predicted as such or sent to review."
    yield f"It answers {rule['answered']:.1%} of the {rule['images']:,} labelled images that calibrated it."
