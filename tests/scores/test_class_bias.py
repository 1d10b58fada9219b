import pytest
import torch
from dhd.opinion.vote import sourceless_vote
from dhd.scores.class_bias import class_bias

BIAS = torch.tensor([1.5, -1.0, 0.0, 0.5, -1.0])


def target(counts, lead=6.0):
    labels = torch.repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), len(counts), generator=torch.Generator().manual_seed(0))
    return lead * torch.eye(len(counts))[labels] + noise, labels


@pytest.mark.parametrize("counts", [[300] * 5, [600, 500, 400, 0, 0], [30, 60, 300, 500, 600]])
def test_a_bias_is_found_whatever_the_class_shares(counts):
    found = class_bias(target(counts)[0] + BIAS)
    torch.testing.assert_close(found - found.mean(), BIAS, atol=0.15, rtol=0)


def test_a_class_that_has_most_images_is_left_alone():
    logits, labels = target([400, 10, 0, 0, 0], lead=3.0)
    assert not class_bias(logits).any()
    voted = sourceless_vote(logits, logits).probabilities.argmax(1)
    assert (voted == labels).sum() >= (logits.argmax(1) == labels).sum()


def test_the_vote_mends_a_biased_classifier():
    embeddings, labels = target([100] * 5, lead=4.0)
    logits = embeddings + 1.5 * BIAS
    assert (logits.argmax(1) == labels).float().mean() < 0.85
    assert (sourceless_vote(embeddings, logits).probabilities.argmax(1) == labels).float().mean() > 0.97
