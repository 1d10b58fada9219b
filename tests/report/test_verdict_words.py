"""What the page's top and the terminal say of a verdict."""

from dataclasses import replace

import numpy as np
import pytest

from dhd.cli.verdict_text import verdict_text
from dhd.diagnostics.metrics import evaluate_probabilities
from dhd.diagnostics.verdict import Change
from dhd.report.verdict_summary import verdict_summary


def labelled(verdict, truth, before, after, classes=("cat", "dog")):
    scores = (evaluate_probabilities(np.eye(len(classes))[one], np.array(truth), classes) for one in (before, after))
    return replace(verdict, labelled=Change(*scores))


def figures(content):
    return {number.label: (number.before, number.value) for number in content.numbers}


def test_each_figure_comes_with_what_it_was(verdict):
    content = verdict_summary(verdict)
    assert (content.headline, content.tone) == ("Adapting helped", "good")
    assert figures(content) == {
        "Estimated accuracy": ("62%", "81%"),
        "Predictions changed": ("", "25.0%"),
        "Source accuracy": ("100%", "75%"),
        "Mean drift": ("0.93", "0.51"),
    }


def test_what_was_not_measured_is_not_shown(verdict):
    unmeasured = replace(verdict, estimated_accuracy=None, estimate_error=None, source_accuracy=None, check_images=0)
    assert list(figures(verdict_summary(unmeasured))) == ["Predictions changed", "Mean drift"]
    assert "\n".join(verdict_text(unmeasured)).count("unavailable") == 4


@pytest.mark.parametrize(("outcome", "step"), [("unsure", 40), ("kept the original", 0)])
def test_only_a_run_that_helped_is_recommended(verdict, outcome, step):
    assert "Use the adapted model" in verdict_summary(verdict).advice[0]
    content = verdict_summary(replace(verdict, outcome=outcome, step=step))
    assert content.tone != "good"
    assert "Use the adapted model" not in " ".join(content.advice)


def test_labels_that_disagree_are_not_buried(verdict):
    worse = labelled(verdict, [0, 0, 1, 1], before=[0, 0, 1, 0], after=[0, 1, 1, 0])
    content = verdict_summary(worse)
    assert content.tone == "doubtful"
    assert "your labels disagree" in content.headline
    assert "fell from 75.0% to 50.0%" in content.advice[0]
    assert content.advice[0] in verdict_text(worse)
    assert verdict_summary(labelled(verdict, [0, 1], before=[0, 0], after=[0, 1])).tone == "good"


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
