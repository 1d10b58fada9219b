import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from dhd.scores.metrics import evaluate_probabilities
from dhd.scores.permutation import likely_order


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(1, 80), st.integers(2, 6), st.integers(0, 1000))
def test_metrics_match_scikit_learn_and_scipy(count, classes, seed):
    random = np.random.default_rng(seed)
    probabilities, labels = random.dirichlet(np.ones(classes), count), random.integers(classes, size=count)
    predicted = probabilities.argmax(1)
    scores = evaluate_probabilities(probabilities, labels, list("abcdef")[:classes])
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        labels, predicted, labels=range(classes), zero_division=np.nan
    )
    ours = np.array([[one.precision, one.recall, one.n] for one in scores.per_class.values()], float)
    np.testing.assert_allclose(ours, np.stack([precision, recall, support], 1))
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    assert scores.mean_class_accuracy == pytest.approx(np.nanmean(recall))
    interval = binomtest(int((labels == predicted).sum()), count).proportion_ci(method="wilson")
    assert scores.accuracy_interval == pytest.approx(tuple(interval), abs=1e-6)


def test_calibration_error_by_hand():
    probabilities = np.array([[0.9, 0.1], [0.9, 0.1], [0.45, 0.55], [1.0, 0.0]])
    scores = evaluate_probabilities(probabilities, np.array([0, 1, 1, 0]), ["a", "b"])
    assert scores.calibration_error == pytest.approx((abs(1.8 - 1) + abs(0.55 - 1) + 0) / 4)


def test_a_permutation_is_told_from_a_poor_classifier():
    right = 9 * np.eye(4, dtype=int) + 1
    assert likely_order(right) is None
    assert likely_order(right[:, [0, 2, 3, 1]]) == [0, 2, 3, 1]
    assert likely_order(np.array([[0, 10, 0], [0, 10, 0], [1, 9, 0]])) is None
