"""Each rule on both sides of its thresholds."""

from dataclasses import replace

import pytest

from dhd.judging import rules
from dhd.judging.evidence import Evidence, Tally
from dhd.judging.summary import outcome, trusted
from dhd.judging.verdict import Change, Measured
from dhd.report.words.findings import reason, stream_outcome

SOUND = Evidence(
    classes=["cat", "dog"], images=1000, check_images=20, check_correct=Change(20, 20), tally=Tally(200, 10),
    independent=[Tally(100, 10), Tally(150, 0)], anchors=[500, 10], kept=[500, 10],
)  # fmt: skip


@pytest.mark.parametrize(
    ("name", "innocent", "guilty"),
    [
        ("too_few_images", {"images": 20}, {"images": 19}),
        ("unknown_shares", {}, {"doubt": "unknown_shares"}),
        ("misleading_clusters", {}, {"doubt": "misleading_clusters"}),
        ("forgetting", {"check_correct": Change(20, 18)}, {"check_correct": Change(20, 17)}),
        (
            "forgetting",
            {"check_images": 4, "check_correct": Change(4, 2)},
            {"check_images": 4, "check_correct": Change(4, 1)},
        ),
        (
            "forgetting",
            {"check_images": 60, "check_correct": Change(60, 54)},
            {"check_images": 60, "check_correct": Change(60, 53)},
        ),
        ("no_gain", {"tally": Tally(59, 41)}, {"tally": Tally(58, 42)}),
        ("no_gain", {"tally": Tally(3, 0)}, {"tally": Tally(2, 0)}),
    ],
)
def test_an_objection_starts_at_its_threshold(name, innocent, guilty):
    assert rules.judge(replace(SOUND, **innocent), rules.OFFLINE)[0].name == "clear_gain"
    findings = rules.judge(replace(SOUND, **guilty), rules.OFFLINE)
    assert findings[0].name == name
    assert [outcome(findings, selects) for selects in (True, False)] == ["kept the original", "unsure"]
    assert not trusted(findings)
    assert reason(findings).endswith(".")


@pytest.mark.parametrize(
    ("independent", "expected", "words"),
    [
        ([], "unsure", "nothing independent confirms"),
        ([(50, 0)], "helped", "on 50 images"),
        ([(49, 0)], "unsure", "in doubt"),
        ([(233, 167)], "helped", "on 233 images"),
        ([(232, 168)], "unsure", "in doubt"),
        ([(300, 0), (4, 9), (200, 0)], "unsure", "on 4 images, and with the original on 9"),
    ],
)
def test_a_gain_has_to_be_large_and_sure_for_every_independent_referee(independent, expected, words):
    findings = rules.judge(replace(SOUND, independent=[Tally(*one) for one in independent]), rules.OFFLINE)
    assert (outcome(findings, selects=True), trusted(findings)) == (expected, True)
    assert words in reason(findings)


@pytest.mark.parametrize(
    ("sigmas", "after", "forgotten", "expected", "sound", "words"),
    [
        (1.7, 0.9, 2, "helped", True, "Of 50 labelled images"),
        (1.7, 0.9, 3, "unsure", False, "forgot some of the source"),
        (1.7, 0.74, 0, "unsure", True, "cannot tell"),
        (1.6, 0.9, 0, "unsure", True, "cannot tell"),
        (1.6, 0.9, 3, "kept the original", False, "forgot the source"),
        (-1.6, 0.7, 0, "unsure", True, "cannot tell"),
        (-1.7, 0.7, 0, "kept the original", False, "show a loss"),
        (0, None, 2, "unsure", False, "none can judge"),
        (0, None, 3, "kept the original", False, "forgot the source"),
    ],
)
def test_labels_decide_alone(sigmas, after, forgotten, expected, sound, words):
    measured = after and Measured(50, Change(0.75, after), 35.0, Change({}, {}), 140, ())
    evidence = replace(SOUND, check_correct=Change(20, 20 - forgotten), measured=measured, measured_sigmas=sigmas)
    findings = rules.judge(evidence, rules.WITH_LABELS)
    assert (outcome(findings, selects=True), trusted(findings)) == (expected, sound)
    assert words in reason(findings)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"images": 20, "kept": [500, 7]}, "no sign of harm"),
        ({"anchors": [500, 4], "kept": [500, 0]}, "no sign of harm"),
        ({"anchors": [500, 5], "kept": [500, 0]}, "gave up much of the class 'dog'"),
        ({"images": 19, "kept": [500, 6]}, "gave up much of the class 'dog'"),
        ({"images": 19}, "too few images to judge"),
        ({"doubt": "unknown_shares"}, "in doubt without the class shares (--shares)"),
        ({"check_correct": Change(20, 5)}, "forgot the source, with 15 more of 20 check images wrong"),
    ],
)
def test_a_stream_can_show_only_harm(changes, words):
    findings = rules.judge(replace(SOUND, **changes), rules.STREAM)
    assert stream_outcome(findings) == words
    assert trusted(findings) == (words == "no sign of harm")
