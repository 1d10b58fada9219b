from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest

import dhd
from dhd.judging.summary import check_goal, decided
from dhd.judging.verdict import Change, Measured, Verdict
from dhd.scores.metrics import evaluate_probabilities

UNMEASURED = Verdict("unsure", "", 1, 500, 0.1, Change({}, {}), Change(0.9, 0.5), None, 0)


def measured(right, labels, shortfall=0.0):
    interval = tuple(binomtest(right, labels).proportion_ci(0.9, "wilson"))
    found = Measured(labels, Change(0.5, right / labels), labels, Change({}, {}), 0, (), shortfall)
    return replace(UNMEASURED, measured=found, accuracy_interval=Change((0, 1), interval))


@pytest.mark.parametrize(
    ("verdict", "decision", "needed"),
    [
        (UNMEASURED, "label more", 50),
        (measured(95, 100), "ship", None),
        (measured(94, 100), "label more", 60),  # 1.645² · 0.9 · 0.1 / 0.04² is 153.
        (measured(90, 100), "label more", 100),
        (measured(86, 100), "label more", 60),
        (measured(85, 100), "do not ship", None),
        (measured(95, 100, shortfall=0.03), "label more", 100),
        (measured(100, 100, shortfall=0.2), "do not ship", None),
    ],
)
def test_the_whole_interval_has_to_lie_on_one_side_of_the_goal(verdict, decision, needed):
    found = decided(verdict, 0.9)
    assert (found.goal, found.decision, found.labels_needed) == (0.9, decision, needed)
    assert decided(verdict, None).decision is None


@pytest.mark.parametrize(("frames", "decision", "needed"), [(1, "ship", None), (10, "label more", 150)])
def test_labelled_images_outrank_those_that_taught_and_near_copies_count_once(frames, decision, needed):
    scores = evaluate_probabilities(np.eye(2)[[0] * 200], np.zeros(200, int), "ab", groups=np.arange(200) // frames)
    found = decided(replace(measured(50, 100), labelled=Change(scores, scores)), 0.9)
    assert (found.decision, found.labels_needed) == (decision, needed)  # 1.96² · 0.9 · 0.1 / 0.1² is 34.6 scenes.


@pytest.mark.parametrize("goal", [0, 1, 90, float("nan")])
def test_a_goal_that_is_no_accuracy_is_refused(goal):
    with pytest.raises(dhd.DhdError, match="between 0 and 1"):
        check_goal(goal)
