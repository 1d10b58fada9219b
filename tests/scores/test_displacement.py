"""Two classes that differ in one entry, and a camera that moves every entry."""

import pytest
import torch
from dhd.opinion.vote import centred_vote
from dhd.scores.displacement import SourceLayout, displacement, logit_spreads

WIDTH = 40
MEANS = torch.tensor([[-1.5], [1.5]]) * torch.eye(WIDTH)[0]


def classify(rows):
    return rows @ MEANS.T


def draw(counts, moved=0.0):
    torch.manual_seed(sum(counts))
    labels = torch.arange(2).repeat_interleave(torch.tensor(counts))
    return MEANS[labels] + torch.randn(len(labels), WIDTH) + moved, labels


@pytest.fixture
def source():
    rows, labels = draw([2000, 2000])
    return SourceLayout(MEANS, torch.tensor([0.5, 0.5]), WIDTH, logit_spreads(classify(rows), labels))


def accuracy(probabilities, labels):
    return float((probabilities.argmax(1) == labels).float().mean())


def test_a_move_that_pushes_all_into_one_class_is_undone(source):
    rows, labels = draw([300, 300], moved=3.0)
    voted = centred_vote(rows, classify, source)
    assert accuracy(classify(rows), labels) < 0.6 < 0.9 < accuracy(voted.probabilities, labels)
    torch.testing.assert_close(voted.displacement.offset, torch.full((WIDTH,), 3.0), atol=0.2, rtol=0)
    assert (voted.displacement.far, voted.displacement.assumed) == (1, 1)


@pytest.mark.parametrize("moved", [0.0, 3.0])
def test_a_target_of_one_class_is_not_split(source, moved):
    rows, labels = draw([0, 600], moved)
    voted = centred_vote(rows, classify, source)
    assert voted.displacement.assumed == 0
    assert accuracy(voted.probabilities, labels) > 0.92  # As in the source.


def test_other_class_shares_are_no_displacement(source):
    rows, _ = draw([540, 60])
    assert displacement(rows, classify(rows), source).size < 0.005
