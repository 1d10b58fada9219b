import numpy as np
import pytest
import torch
from dhd.labelling.survey import Survey
from dhd.labelling.teacher import cross_fitted, taught
from scipy.stats import binomtest
from torch.nn import functional

from dhd.labelling.drawing import chances, draw, weights, worth
from dhd.scores.weighted import effective_count, growth_to_halve, interval

NONE = torch.zeros(0, dtype=torch.long)


def clusters(sizes, opinions, copies=0):
    """A survey of clusters, to each of which the model gives the class in `opinions`, and each image's cluster."""
    generator = torch.Generator().manual_seed(0)
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    points = 5 * torch.eye(len(sizes), 30)[truth] + torch.randn(len(truth), 30, generator=generator)
    points[1 : 1 + copies] = points[0] + 0.02 * torch.randn(copies, 30, generator=generator)
    logits = functional.one_hot(torch.tensor(opinions)[truth]) * (
        1 + 4 * torch.rand(len(truth), 1, generator=generator)
    )
    points = functional.normalize(points - points.mean(0))
    return Survey(logits.softmax(1), logits, points @ points.T), truth


def test_chances_by_hand():
    assert chances(np.array([10.0, 2, 1, 1, 0]), 2).tolist() == [1, 0.5, 0.25, 0.25, 0]
    assert chances(np.array([3.0, 1, 0]), 3).tolist() == [1, 1, 0]


def test_each_image_is_drawn_as_often_as_its_chance_says():
    survey, _ = clusters([12, 12], [0, 1])
    values = np.linspace(1, 4, 24)
    samples = [draw(survey, values, 6, seed) for seed in range(500)]
    assert {len(set(sample)) for sample in samples} == {6}
    np.testing.assert_allclose(np.bincount(np.ravel(samples)) / 500, 6 * values / values.sum(), atol=0.06)


def test_a_draw_is_spread_has_the_rare_class_and_no_near_duplicates():
    survey, truth = clusters([100, 100, 100, 3], [0, 0, 1, 2], copies=40)
    for seed in range(10):
        chosen = torch.tensor(draw(survey, worth(survey, NONE, NONE, 3), 12, seed))
        assert truth[chosen].unique().tolist() == [0, 1, 2, 3]
        assert (chosen <= 40).sum() <= 1


def test_the_next_round_leaves_out_the_labelled_and_their_near_duplicates():
    survey, _ = clusters([30, 30], [0, 1], copies=5)
    values = worth(survey, torch.tensor([2, 40]), torch.tensor([0, 1]), 2)
    assert np.flatnonzero(values == 0).tolist() == [0, 1, 2, 3, 4, 5, 40]


def test_weights_undo_the_leaning_of_a_draw_and_leave_a_random_sample_alone():
    survey, _ = clusters([150, 150], [0, 1])
    values = worth(survey, NONE, NONE, 2)
    doubtful = values > np.quantile(values, 0.8)
    drawn = [np.array(draw(survey, values, 50, seed)) for seed in range(30)]
    even = [np.random.default_rng(seed).permutation(300)[:50] for seed in range(30)]
    assert doubtful[drawn].mean() > 0.35
    for samples in drawn, even:
        estimates = [np.average(doubtful[sample], weights=weights(values, sample)) for sample in samples]
        assert np.mean(estimates) == pytest.approx(0.2, abs=0.035)


def test_a_few_labels_mend_a_cluster_and_teach_a_new_class_despite_a_slip():
    survey, truth = clusters([40, 40, 40, 40], [0, 1, 1, 0])
    places = torch.arange(0, 160, 7)
    labels = truth[places].index_fill(0, torch.tensor(0), 1)
    assert (taught(survey, places, labels, 4).argmax(1) == truth).float().mean() > 0.95


def test_no_label_reaches_its_own_score_or_a_near_duplicates():
    survey, truth = clusters([30, 30], [0, 1], copies=1)
    places = torch.tensor([0, 1, 10, 20, 35, 45])
    changed = truth[places].index_fill(0, torch.tensor(0), 1)
    first, second = (cross_fitted(survey, places, labels, 2) for labels in (truth[places], changed))
    assert (first == second).all(1).tolist() == [True, True, False, False, False, False]


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_an_even_sample_has_the_exact_binomial_interval(hits):
    assert interval(hits / 40, effective_count(np.full(40, 3.0))) == pytest.approx(
        binomtest(hits, 40).proportion_ci(0.9)
    )


def test_halving_a_wide_sample_takes_four_times_as_many():
    assert growth_to_halve(0.5, 5000) == pytest.approx(4, rel=0.03)
