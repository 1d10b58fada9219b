"""What a model or an export says about itself, in sentences."""

from collections.abc import Iterator, Mapping
from typing import Any


def origin_sentence(facts: Mapping[str, Any]) -> str:
    """Which model it is, and where it comes from. A file of an earlier release lacks some of that."""
    parts = {"Model": "id", "made from": "parent", "dated": "date", "exported on": "exported"}
    known = [f"{words} {facts[key]}" for words, key in parts.items() if facts.get(key)]
    return f"{', '.join(known)}, written by dhd {facts['dhd_version']}."


def agreement_sentence(record: Mapping[str, Any]) -> str:
    """How a student compares with its teacher, from the first record of its history."""
    if record["agreement"] is None:
        return "Agreement with the teacher: unavailable, since there were too few images to hold any out."
    return (
        f"Agreement with the teacher: {record['agreement']:.1%} on {record['agreement_images']} images that it did not "
        "train on. That is no accuracy, since the teacher errs too."
    )


def evidence_sentences(facts: Mapping[str, Any]) -> Iterator[str]:
    """Its last verdict, and any accuracy that labels have measured."""
    if verdict := facts["last_verdict"]:
        yield f"Verdict: {verdict['outcome']}. {verdict['reason'] or ''}".rstrip()
    if measured := facts["measured"]:
        low, high = measured["interval"]
        yield (
            f"Measured accuracy: {measured['accuracy']:.1%} on {measured['images']} labelled images "
            f"({measured['confidence']:.0%} interval: {low:.1%} to {high:.1%})."
        )
