import numpy as np
import pytest
import torch
from scipy.stats import binomtest
from torch.nn import functional

from dhd.labelling.drawing import chances, draw, weights, worth
from dhd.opinion.correcting import Labels
from dhd.opinion.witness import Witness
from dhd.scores.weighted import effective_count, growth_to_halve, interval
from tests.worlds import heard


def clusters(sizes, opinions, copies=0):
    """A hearing of clusters, to each of which the model gives the class in `opinions`, and each image's cluster."""
    generator = torch.Generator().manual_seed(0)
    truth = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    points = 5 * torch.eye(len(sizes), 30)[truth] + torch.randn(len(truth), 30, generator=generator)
    points[1 : 1 + copies] = points[0] + 0.02 * torch.randn(copies, 30, generator=generator)
    logits = functional.one_hot(torch.tensor(opinions)[truth]) * (
        1 + 4 * torch.rand(len(truth), 1, generator=generator)
    )
    return heard([Witness(logits, points)], classes=logits.shape[1]), truth


def test_chances_by_hand():
    assert chances(np.array([10.0, 2, 1, 1, 0]), 2).tolist() == [1, 0.5, 0.25, 0.25, 0]
    assert chances(np.array([3.0, 1, 0]), 3).tolist() == [1, 1, 0]


def test_each_image_is_drawn_as_often_as_its_chance_says():
    hearing, _ = clusters([12, 12], [0, 1])
    values = np.linspace(1, 4, 24)
    samples = [draw(hearing.opinion.company, values, 6, seed) for seed in range(500)]
    assert {len(set(sample)) for sample in samples} == {6}
    np.testing.assert_allclose(np.bincount(np.ravel(samples)) / 500, 6 * values / values.sum(), atol=0.06)


def test_a_draw_is_spread_has_the_rare_class_and_no_near_duplicates():
    hearing, truth = clusters([100, 100, 100, 3], [0, 0, 1, 2], copies=40)
    for seed in range(10):
        chosen = torch.tensor(draw(hearing.opinion.company, worth(hearing, hearing.labels), 12, seed))
        assert truth[chosen].unique().tolist() == [0, 1, 2, 3]
        assert (chosen <= 40).sum() <= 1


def test_the_next_round_leaves_out_the_labelled_and_their_near_duplicates():
    hearing, _ = clusters([30, 30], [0, 1], copies=5)
    values = worth(hearing, Labels(torch.tensor([2, 40]), torch.tensor([0, 1]), 2))
    assert np.flatnonzero(values == 0).tolist() == [0, 1, 2, 3, 4, 5, 40]


def test_weights_undo_the_leaning_of_a_draw_and_leave_a_random_sample_alone():
    hearing, _ = clusters([150, 150], [0, 1])
    values = worth(hearing, hearing.labels)
    doubtful = values > np.quantile(values, 0.8)
    drawn = [np.array(draw(hearing.opinion.company, values, 50, seed)) for seed in range(30)]
    even = [np.random.default_rng(seed).permutation(300)[:50] for seed in range(30)]
    assert doubtful[drawn].mean() > 0.35
    for samples in drawn, even:
        estimates = [np.average(doubtful[sample], weights=weights(values, sample)) for sample in samples]
        assert np.mean(estimates) == pytest.approx(0.2, abs=0.035)


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_an_even_sample_has_wilsons_interval(hits):
    assert interval(hits / 40, effective_count(np.full(40, 3.0))) == pytest.approx(
        binomtest(hits, 40).proportion_ci(0.9, "wilson"), abs=1e-4
    )


def test_halving_a_wide_sample_takes_four_times_as_many():
    assert growth_to_halve(0.5, 5000) == pytest.approx(4, rel=0.03)
