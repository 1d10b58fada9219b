"""Each rule on both sides of its thresholds."""

from dataclasses import replace

import pytest
import torch

from dhd.judging import meanings, rules
from dhd.judging.evidence import Evidence
from dhd.judging.summary import estimate
from dhd.judging.verdict import Change

counts = torch.tensor
SOUND = Evidence(
    classes=["cat", "dog"], images=1000, needed=200, anchors=counts([500, 10]), kept=counts([500, 10]),
    check_images=20, check_correct=Change(20, 20), counts=Change(counts([600, 400]), counts([500, 500])),
    won=100, lost=10, shift=0.3, circular=True, overruled=0.1, confident=0.9, agreement=Change(0.85, 0.95),
    source_shares=counts([0.5, 0.5]), source_accuracy=0.95,
)  # fmt: skip


def predicting(before, after):
    return {"counts": Change(counts(before), counts(after))}


@pytest.mark.parametrize(
    ("name", "innocent", "guilty"),
    [
        ("too_few_images", {"needed": 1000}, {"needed": 1001}),
        ("no_shift", {"shift": 0.051}, {"shift": 0.049}),
        ("misleading_clusters", {"overruled": 0.169}, {"overruled": 0.171}),
        ("misleading_clusters", {"overruled": 0.3, "strangeness": 0.69}, {"overruled": 0.3, "strangeness": 0.67}),
        ("collapse", {"kept": counts([500, 7])}, {"kept": counts([500, 6])}),
        (
            "collapse",
            {"anchors": counts([500, 1]), "kept": counts([500, 0])},
            {"anchors": counts([500, 2]), "kept": counts([500, 0])},
        ),
        ("collapse", predicting([999, 1], [900, 100]), predicting([999, 1], [1000, 0])),
        ("forgetting", {"check_correct": Change(20, 18)}, {"check_correct": Change(20, 17)}),
        (
            "forgetting",
            {"check_images": 60, "check_correct": Change(60, 54)},
            {"check_images": 60, "check_correct": Change(60, 53)},
        ),
        ("unchecked_rare_class", predicting([900, 100], [950, 50]), predicting([900, 100], [951, 49])),
        (
            "unchecked_rare_class",
            {"images": 400, **predicting([300, 100], [359, 41])},
            {"images": 400, **predicting([300, 100], [360, 40])},
        ),
    ],
)
def test_an_objection_starts_at_its_threshold(name, innocent, guilty):
    assert rules.judge(replace(SOUND, **innocent), rules.OFFLINE)[0].name == "clear_gain"
    findings = rules.judge(replace(SOUND, **guilty), rules.OFFLINE)
    assert findings[0].name == name
    assert [meanings.outcome(findings, selects) for selects in (True, False)] == ["kept the original", "unsure"]
    assert not meanings.trusted(findings)
    assert meanings.reason(findings).endswith(".")


@pytest.mark.parametrize(
    ("won", "lost", "outcome", "trusted"),
    [
        (20, 0, "helped", True),
        (19, 0, "unsure", True),
        (65, 35, "helped", True),
        (64, 36, "unsure", False),
        (55, 45, "unsure", False),
        (54, 46, "kept the original", False),
        (0, 100, "kept the original", False),
    ],
)
def test_a_gain_has_to_be_large_and_sure(won, lost, outcome, trusted):
    findings = rules.judge(replace(SOUND, won=won, lost=lost, circular=False), rules.OFFLINE)
    assert (meanings.outcome(findings, selects=True), meanings.trusted(findings)) == (outcome, trusted)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "no sign of harm"),
        ({"images": 199}, "too few images to judge"),
        ({"images": 199, "kept": counts([500, 0])}, "gave up much of the class 'dog'"),
        ({"check_correct": Change(20, 5)}, "forgot the source, with 15 more of 20 check images wrong"),
    ],
)
def test_a_stream_has_the_same_rules_for_harm(changes, words):
    findings = rules.judge(replace(SOUND, counts=None, **changes), rules.STREAM)
    assert meanings.stream_outcome(findings) == words
    assert meanings.trusted(findings) == (not changes)


@pytest.mark.parametrize(("won", "outcome"), [(50, "helped"), (49, "unsure"), (4, "unsure"), (3, "kept the original")])
def test_a_referee_that_the_method_learns_from_asks_for_more(won, outcome):
    assert meanings.outcome(rules.judge(replace(SOUND, won=won, lost=0), rules.OFFLINE), selects=True) == outcome


THREE = {"classes": ["cat", "dog", "owl"], "source_shares": counts([0.5, 0.49, 0.01])}


@pytest.mark.parametrize(
    ("name", "innocent", "guilty", "outcome", "words"),
    [
        ("far_shift", {"far": 0.49}, {"far": 0.5}, "unsure", "looks unreliable"),
        (
            "mostly_wrong",
            {"confident": 0.6, "source_accuracy": 0.6, "agreement": Change(0.5, 1)},
            {"confident": 0.6, "source_accuracy": 0.6, "agreement": Change(0.49, 1)},
            "unsure",
            "looks unreliable",
        ),
        (
            "lost_confidence",
            {"confident": 0.78, "source_accuracy": 0.99},
            {"confident": 0.76, "source_accuracy": 0.99},
            "helped",
            "looks unreliable",
        ),
        (
            "estimators_disagree",
            {"confident": 0.99, "agreement": Change(0.8, 1)},
            {"confident": 0.99, "overruled": 0, "agreement": Change(0.78, 1)},
            "helped",
            "looks unreliable",
        ),
        ("no_scale", {}, {"scaled": False, "confident": 0.1}, "helped", "too few held-out"),
        ("often_wrong", {"agreement": Change(0.75, 1)}, {"agreement": Change(0.74, 1)}, "helped", "looks unreliable"),
        ("assumed_shares", {"assumed": 0.25}, {"assumed": 0.26}, "unsure", "use the original"),
        (
            "missing_classes",
            THREE | predicting([500, 500, 0], [500, 499, 1]),
            THREE | predicting([500, 499, 1], [500, 500, 0]),
            "unsure",
            "'owl'",
        ),
        (
            "other_shares",
            predicting([500, 500], [849, 151]),
            predicting([500, 500], [851, 149]),
            "unsure",
            "class shares",
        ),
        (
            "small_target",
            {"images": 200, "needed": 50, **predicting([100, 100], [100, 100])},
            {"images": 199, "needed": 50, **predicting([100, 99], [100, 99])},
            "unsure",
            "too few to be sure",
        ),
    ],
)
def test_a_doubt_starts_at_its_threshold_and_is_put_in_words(name, innocent, guilty, outcome, words):
    assert name not in [finding.name for finding in rules.judge(replace(SOUND, **innocent), rules.OFFLINE)]
    findings = rules.judge(replace(SOUND, **guilty), rules.OFFLINE)
    assert [finding.name for finding in findings] == ["clear_gain", name]
    assert (meanings.outcome(findings, selects=True), meanings.trusted(findings)) == (outcome, outcome == "helped")
    assert words in meanings.reason(findings)


@pytest.mark.parametrize(("confident", "expected"), [(0.9, (0.85, 0.95)), (0.8, (0.8, 0.9))])
def test_the_estimate_starts_from_the_lower_opinion_and_adds_the_gain(confident, expected):
    estimated = estimate(replace(SOUND, confident=confident))
    assert (estimated.before, estimated.after) == pytest.approx(expected)
