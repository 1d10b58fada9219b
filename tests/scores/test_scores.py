import numpy as np
import pytest
import torch
from dhd.drift.margin_rank import margin_quantiles, margin_rank
from dhd.scores.atc import atc
from dhd.scores.class_shares import skew
from dhd.scores.shift import shift
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from dhd.scores.metrics import evaluate_probabilities
from dhd.scores.outputs import Outputs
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


def test_drift_is_the_share_of_familiar_margins_above():
    torch.manual_seed(0)
    familiar, margins = 5 + 3 * torch.randn(5000), torch.linspace(-20, 30, 60)
    expected = (familiar > margins[:, None]).float().mean(1)
    torch.testing.assert_close(margin_rank(margins, margin_quantiles(familiar)), expected, atol=0.011, rtol=0)


def test_drift_stays_finite_when_all_familiar_margins_are_equal():
    assert margin_rank(torch.tensor([0.0, 9.0]), margin_quantiles(torch.full((4,), 3.0))).tolist() == [1, 0]


def test_atc_recovers_the_accuracy_on_the_source_and_falls_with_confidence():
    confidence = torch.linspace(0.5, 1, 1001)
    quantiles = torch.linspace(0.5, 1, 101)
    assert atc(confidence, quantiles, 0.9) == pytest.approx(0.9, abs=0.002)
    assert atc(confidence - 0.1, quantiles, 0.9) == pytest.approx(0.7, abs=0.002)


def test_atc_allows_for_a_source_without_errors():
    assert atc(torch.tensor([0.94, 0.93, 0.92, 0.55]), torch.linspace(0.95, 0.96, 101), 1.0) == 0.75


@pytest.mark.parametrize("displacement", [0.0, 0.5, 1.0])
@pytest.mark.parametrize("counts", [[200] * 3, [590, 10, 0]])
def test_shift_measures_displacement_and_not_class_shares(displacement, counts):
    torch.manual_seed(0)
    landmarks, labels = 3 * torch.randn(3, 50), torch.arange(3).repeat_interleave(torch.tensor(counts))
    points = landmarks[labels] + displacement + torch.randn(600, 50)
    measured = shift(Outputs(points, landmarks, torch.eye(3)[labels], None, None))
    assert measured == pytest.approx(displacement**2 / (1 + displacement**2), abs=0.01)


def test_a_small_sample_is_not_taken_for_skew():
    torch.manual_seed(0)
    assert skew(torch.randint(31, (40,)), 31) == 0
    assert skew(torch.randint(10, (400,)), 31) == 1


def test_a_permutation_is_told_from_a_poor_classifier():
    right = 9 * np.eye(4, dtype=int) + 1
    assert likely_order(right) is None
    assert likely_order(right[:, [0, 2, 3, 1]]) == [0, 2, 3, 1]
    assert likely_order(np.array([[0, 10, 0], [0, 10, 0], [1, 9, 0]])) is None
