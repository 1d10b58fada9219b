"""A calibrated model's rule in sentences, from its record in the file."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dhd.scores.offers import confidence_for_any


def rule_sentences(rule: Mapping[str, Any]) -> Iterator[str]:
    """What it promises, and what that costs."""
    sure = f"With {100 * rule['confidence']:g}% confidence"
    if rule["error"] is not None:
        yield f"{sure}, at most {100 * rule['error']:g}% of the answers that need no review are wrong."
    for name, recall in rule["recall"].items():
        yield f"{sure}, at least {100 * recall:g}% of the class {name!r} is predicted as such or sent to review."
    yield f"It answers {rule['answered']:.1%} of the {rule['images']:,} labelled images that calibrated it."


def offer_sentences(provable: Sequence[Mapping[str, float]], confidence: float) -> Iterator[str]:
    """The error rates that the labels can prove, and what holds for one that is picked from them."""
    if not provable:
        yield "These labels prove no error rate of 50% or less."
        return
    offers = (f"--error {one['error']:g} answers {one['answered']:.1%}" for one in provable)
    yield f"What these labels can prove: {', '.join(offers)}."
    yield (
        f"The {100 * confidence:g}% confidence is for a rate that was chosen before seeing this list. To have it for "
        f"one that you pick from the list, give --confidence {confidence_for_any(confidence):.10g}, or use new labels."
    )
