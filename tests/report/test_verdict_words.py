"""What the page's top and the terminal say of a verdict."""

import shlex
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from dhd.cli import verdict_text as terminal
from dhd.judging.verdict import Alternative, Change, Finding, Measured
from dhd.report.pages.stream import decide_on_a_stream
from dhd.report.parts import verdict_summary as page
from dhd.report.words.findings import reason
from dhd.report.words.verdict import Names
from dhd.scores.metrics import evaluate_probabilities

NAMES = Names("my model.dhd", ("it's $HOME",), "n;.dhd", options={"module": "own:net", "skip_bad": True, "seed": 3})
RUN, READING = ["my model.dhd", "it's $HOME"], ["--module", "own:net", "--skip-bad"]
verdict_text, verdict_summary = partial(terminal.verdict_text, names=NAMES), partial(page.verdict_summary, names=NAMES)


def commands(lines):
    return [shlex.split(line.partition(": dhd ")[2]) for line in lines if ": dhd " in line]


def measured(verdict, **found):
    found = Measured(50, Change(0.6, 0.9), 40.0, Change({}, {}), 120, (), **found)
    return replace(verdict, measured=found, accuracy_interval=Change((0.5, 0.7), (0.8, 0.95)))


def labelled(verdict, truth, before, after, classes=("cat", "dog")):
    scores = (evaluate_probabilities(np.eye(len(classes))[one], np.array(truth), classes) for one in (before, after))
    return replace(verdict, labelled=Change(*scores))


def figures(content):
    return {number.label: (number.before, number.value) for number in [content.evidence, *content.numbers]}


def test_each_figure_comes_with_what_it_was(verdict):
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == ("Adapting helped", "doubtful")
    assert figures(content) == {
        "Accuracy": ("", "unavailable"),
        "Predictions changed": ("", "25.0%"),
        "Source accuracy": ("100%", "75%"),
        "Mean drift": ("0.93", "0.51"),
    }


def test_what_cannot_be_known_is_unavailable(verdict):
    unmeasured = replace(verdict, source_accuracy=None, check_images=0)
    unmeasured = replace(unmeasured, drift=Change(np.nan, 0.5))
    assert figures(verdict_summary(unmeasured)) == {
        "Accuracy": ("", "unavailable"),
        "Predictions changed": ("", "25.0%"),
        "Source accuracy": ("unavailable", "unavailable"),
        "Mean drift": ("unavailable", "0.50"),
    }
    assert "\n".join(verdict_text(unmeasured)).count("unavailable") == 3
    assert verdict_summary(unmeasured).tone == "doubtful"


@pytest.mark.parametrize("outcome", ["helped", "unsure"])
@pytest.mark.parametrize(
    ("fixed", "broken", "headline", "tone"),
    [
        (0, 0, "Your labels show no gain", "doubtful"),
        (5, 5, "Your labels show no gain", "doubtful"),
        (5, 3, "Your labels show no sure gain", "doubtful"),
        (12, 2, "Adapting helped", "neutral"),
        (2, 12, "Adapting made it worse", "bad"),
    ],
)
def test_labels_outrank_the_vote(verdict, outcome, fixed, broken, headline, tone):
    truth, rows = np.arange(100) % 2, np.arange(100)
    before, after = truth ^ (rows < 26), truth ^ ((fixed <= rows) & (rows < 26 + broken))
    verdict = labelled(replace(verdict, outcome=outcome), truth, before, after)
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == (f"{headline}: about {74 + fixed - broken}% right", tone)
    assert (content.evidence.before, content.evidence.value) == ("74.0%", f"{74 + fixed - broken}.0%")
    assert "Accuracy" not in figures(content)
    assert "Give --goal" in content.advice[0]
    assert next(verdict_text(verdict)).startswith(headline)


def test_a_sure_gain_that_did_harm_is_not_green(verdict):
    truth = [0] * 90 + [1] * 10
    lopsided = labelled(verdict, truth, before=[0] * 60 + [1] * 40, after=[0] * 100)
    assert verdict_summary(lopsided).headline == "Adapting raised accuracy, but some classes paid: about 90% right"
    forgot = Finding("forgetting", 3, {"check_images": 4})
    forgetful = labelled(replace(verdict, findings=(forgot,)), truth, before=[1] * 100, after=truth)
    assert (
        verdict_summary(forgetful).headline
        == "Adapting raised accuracy, but forgot some of the source: about 100% right"
    )


@pytest.mark.parametrize(("right", "tone"), [(740, "doubtful"), (750, "doubtful"), (850, "neutral"), (600, "bad")])
def test_a_stream_has_helped_only_if_its_labels_are_sure(right, tone):
    assert decide_on_a_stream(right, unadapted=740, n=1000, trusted=True).tone == tone
    assert decide_on_a_stream(right, unadapted=740, n=1000, trusted=False).tone in ("doubtful", "bad")


def test_the_terminal_lists_the_classes_that_fared_worst(verdict):
    truth = list(range(31))
    before, after = [*truth[:-2], 0, 30], [*truth[:-2], 0, 0]
    lines = verdict_text(labelled(verdict, truth, before, after, [f"c{index}" for index in truth]))
    rows = [line for line in lines if "Recall / precision" in line]
    assert len(rows) == 20
    assert "c30" in rows[0]
    assert "c29" in rows[1]


def test_a_class_name_cannot_drive_the_terminal(verdict):
    classes = ["a\x1b[2J", "b\nVerdict: fine"]
    shares = dict.fromkeys(classes, 0.5)
    lines = verdict_text(labelled(replace(verdict, class_shares=Change(shares, shares)), [0], [0], [1], classes))
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("goal", [{}, {"goal": 0.9, "decision": "label more", "labels_needed": 50}])
def test_the_safe_default_is_one_sentence_and_two_commands_for_a_shell(verdict, goal):
    findings = (Finding("unknown_shares", 1500),)
    kept = replace(verdict, outcome="kept the original", step=0, findings=findings, reason=reason(findings), **goal)
    lines = list(verdict_text(kept))
    assert lines[0].startswith("Verdict: kept the original. The answers lean to some classes")
    assert kept.reason.count(".") == 1
    assert commands(lines) == [
        ["adapt", *RUN, "--out", "n;.dhd", *READING, "--shares", "equal"],
        ["label", *RUN, "--labels", "labels.csv", "--out", "n;.dhd", *READING],
    ]
    assert "'it'\"'\"'s $HOME' --out 'n;.dhd'" in lines[-2]


def test_a_better_backbone_comes_with_both_accuracies_both_times_and_its_command(verdict):
    other = Alternative("org/strong", Change(0.72, 0.9), Change(11.04, 48.26))
    names = NAMES._replace(labels=("a b.csv",), options={"new_classes": True, "witness": "org/strong"})
    lines = list(terminal.verdict_text(measured(verdict, shortfall=0.18, alternative=other), names))
    assert any(
        line.startswith(
            "On new images org/strong would be right on about 90%, against this model's 72%. "
            "It takes 48.3 ms an image here, against 11."
        )
        for line in lines
    )
    flags = "--learn-from", "a b.csv", "--new-classes", "--witness", "org/strong", "--backbone", "org/strong"
    assert commands(lines) == [["adapt", *RUN, "--out", "n;.dhd", *flags]]
    assert "expect about 18 points less" in lines[-1]


@pytest.mark.parametrize(
    ("decision", "headline", "tone"),
    [
        ("ship", "Ship", "good"),
        ("do not ship", "Do not ship", "bad"),
        ("label more", "Label about 30 more", "doubtful"),
        (None, "Adapting helped: about 90% right", "neutral"),
    ],
)
def test_only_a_goal_that_is_met_is_green_and_the_file_is_named(verdict, decision, headline, tone):
    verdict = replace(measured(verdict), goal=decision and 0.85, decision=decision, labels_needed=30)
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == (headline, tone)
    assert content.advice[0].startswith("n;.dhd is right on about 90% of these images")
    assert ("export n;.dhd" in content.advice[0]) == (decision == "ship")
    assert (f"Decision: {headline.lower()}." in verdict_text(verdict)) == bool(decision)
