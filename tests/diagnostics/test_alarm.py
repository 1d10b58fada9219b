import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.diagnostics.drift.alarm import judge, threshold


@pytest.mark.parametrize("calibration", [10, 100, 2000])
@pytest.mark.parametrize("size", [3, 20, 200, 5000])
def test_sets_ranked_among_images_of_their_own_kind_seldom_raise_the_alarm(size, calibration):
    random, limit = np.random.default_rng(0), threshold(np.arange(size) % 100, calibration)
    ranks = (np.searchsorted(np.sort(random.random(calibration)), random.random(size)) for _ in range(500))
    assert np.mean([rank.mean() / calibration > limit for rank in ranks]) <= 0.01


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=50), st.integers(1, 5000))
def test_more_images_more_calibration_and_more_classes_never_raise_the_threshold(classes, calibration):
    predicted = np.array(classes)
    limit = threshold(predicted, calibration)
    assert 0.5 < limit <= 1
    assert threshold(np.tile(predicted, 2), calibration) <= limit
    assert threshold(predicted, 2 * calibration) <= limit
    assert threshold(np.zeros_like(predicted), calibration) >= limit


def test_the_same_score_is_drift_in_a_large_set_and_not_in_a_small_one():
    def drifted(size, drift):
        return judge(range(size), np.full(size, drift), np.arange(size) % 10, {"images": 1000}, 0).drifted

    assert [drifted(200, 0.7), drifted(10, 0.7), drifted(10, 0.9), drifted(1, 1.0)] == [True, False, True, False]


def test_the_least_familiar_come_first_and_ties_keep_their_order():
    result = judge("abcd", np.array([0.25, 0.75, 1.0, 0.75]), np.arange(4), {"images": 1000}, 3)
    assert list(result.least_familiar.items()) == [("c", 1.0), ("b", 0.75), ("d", 0.75)]
    assert (result.score, result.n) == (0.6875, 4)
