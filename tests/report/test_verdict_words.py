"""What the page's top and the terminal say of a verdict."""

from dataclasses import replace

import numpy as np
import pytest
from dhd.judging.meanings import reason

from dhd.cli.verdict_text import verdict_text
from dhd.judging.verdict import Change, Finding
from dhd.report.pages.stream import decide_on_a_stream
from dhd.report.parts.verdict_summary import verdict_summary
from dhd.scores.metrics import evaluate_probabilities


def labelled(verdict, truth, before, after, classes=("cat", "dog")):
    scores = (evaluate_probabilities(np.eye(len(classes))[one], np.array(truth), classes) for one in (before, after))
    return replace(verdict, labelled=Change(*scores))


def figures(content):
    return {number.label: (number.before, number.value) for number in [content.evidence, *content.numbers]}


def test_each_figure_comes_with_what_it_was(verdict):
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == ("Adapting helped", "good")
    assert figures(content) == {
        "Estimated accuracy": ("62%", "≈81%"),
        "Predictions changed": ("", "25.0%"),
        "Source accuracy": ("100%", "75%"),
        "Mean drift": ("0.93", "0.51"),
    }


def test_what_cannot_be_known_is_unavailable(verdict):
    unmeasured = replace(verdict, estimated_accuracy=None, estimate_error=None, source_accuracy=None, check_images=0)
    unmeasured = replace(unmeasured, drift=Change(np.nan, 0.5))
    assert figures(verdict_summary(unmeasured)) == {
        "Estimated accuracy": ("unavailable", "unavailable"),
        "Predictions changed": ("", "25.0%"),
        "Source accuracy": ("unavailable", "unavailable"),
        "Mean drift": ("unavailable", "0.50"),
    }
    assert "\n".join(verdict_text(unmeasured)).count("unavailable") == 5
    assert verdict_summary(unmeasured).tone == "doubtful"


@pytest.mark.parametrize(("outcome", "step"), [("unsure", 40), ("kept the original", 0)])
def test_only_a_run_that_helped_is_recommended(verdict, outcome, step):
    assert "Use the adapted model" in verdict_summary(verdict).advice[0]
    content = verdict_summary(replace(verdict, outcome=outcome, step=step))
    assert content.tone != "good"
    assert "Use the adapted model" not in " ".join(content.advice)


@pytest.mark.parametrize("outcome", ["helped", "unsure"])
@pytest.mark.parametrize(
    ("fixed", "broken", "headline", "tone"),
    [
        (0, 0, "Your labels show no gain", "doubtful"),
        (5, 5, "Your labels show no gain", "doubtful"),
        (5, 3, "Your labels show no sure gain", "doubtful"),
        (12, 2, "Adapting helped", "good"),
        (2, 12, "Adapting made it worse", "bad"),
    ],
)
def test_labels_outrank_the_vote(verdict, outcome, fixed, broken, headline, tone):
    truth, rows = np.arange(100) % 2, np.arange(100)
    before, after = truth ^ (rows < 26), truth ^ ((fixed <= rows) & (rows < 26 + broken))
    verdict = labelled(replace(verdict, outcome=outcome), truth, before, after)
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == (headline, tone)
    assert (content.evidence.before, content.evidence.value) == ("74.0%", f"{74 + fixed - broken}.0%")
    assert "Estimated accuracy" not in figures(content)
    assert content.advice[0].startswith("Use the adapted model") == (tone == "good")
    assert next(verdict_text(verdict)).startswith(headline)


def test_a_gain_over_an_unreliable_original_is_not_green(verdict):
    findings = Finding("clear_gain", 0.1, {"won": 90, "lost": 2}), Finding("often_wrong", 0.6)
    content = verdict_summary(replace(verdict, findings=findings, reason=reason(findings)))
    assert content.tone == "doubtful"
    assert "unreliable" in content.advice[0]
    assert f"{content.summary} {content.remarks[0]}" == reason(findings)


def test_a_sure_gain_that_did_harm_is_not_green(verdict):
    truth = [0] * 90 + [1] * 10
    lopsided = labelled(verdict, truth, before=[0] * 60 + [1] * 40, after=[0] * 100)
    assert verdict_summary(lopsided).headline == "Adapting raised accuracy, but some classes paid"
    forgot = Finding("forgetting", 3, {"check_images": 4})
    forgetful = labelled(replace(verdict, findings=(forgot,)), truth, before=[1] * 100, after=truth)
    assert verdict_summary(forgetful).headline == "Adapting raised accuracy, but did harm too"


@pytest.mark.parametrize(("right", "tone"), [(740, "doubtful"), (750, "doubtful"), (850, "good"), (600, "bad")])
def test_a_stream_is_green_only_if_its_labels_are_sure(right, tone):
    assert decide_on_a_stream(right, unadapted=740, n=1000, trusted=True).tone == tone
    assert decide_on_a_stream(right, unadapted=740, n=1000, trusted=False).tone != "good"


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
