import pytest
import torch
from dhd.opinion.vote import vote

from dhd.opinion import vote as vote_module
from dhd.scores.outputs import Outputs

CLASSES, WIDTH = 6, 32


def clusters(counts, wrong):
    """Clear clusters, shifted from their landmarks, with a share of the predictions `wrong` and unsure."""
    torch.manual_seed(0)
    landmarks = torch.randn(CLASSES, WIDTH)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    labels = labels[torch.randperm(len(labels))]
    points = landmarks[labels] + 0.5 * torch.randn(WIDTH) + 0.5 * torch.randn(len(labels), WIDTH)
    logits, mistaken = 4 * torch.eye(CLASSES)[labels], torch.rand(len(labels)) < wrong
    logits[mistaken] = torch.randn(int(mistaken.sum()), CLASSES)
    return Outputs(points, landmarks, logits, torch.zeros(len(labels)), points), labels


@pytest.mark.parametrize(
    "counts", [[50] * 6, [150, 150], [300], [294, 6]], ids=["balanced", "missing classes", "one class", "98 to 2"]
)
def test_the_vote_mends_scattered_errors_whatever_the_shares(counts):
    outputs, labels = clusters(counts, wrong=0.3)
    assert (outputs.predicted == labels).float().mean() < 0.85
    right = vote(outputs).probabilities.argmax(1) == labels
    assert right.float().mean() > 0.98
    assert all(right[labels == index].float().mean() > 0.8 for index in range(len(counts)))


def test_blocks_of_neighbours_give_the_same_answer_on_clear_clusters(monkeypatch):
    outputs, labels = clusters([50] * 6, wrong=0.3)
    monkeypatch.setattr(vote_module, "_BLOCK", 70)
    assert torch.equal(vote(outputs).probabilities.argmax(1), labels)


@pytest.mark.parametrize("count", [1, 2, 20])
def test_identical_images_give_finite_votes(count):
    logits = torch.tensor([[1e4, 0.0, -1e4]]).expand(count, 3)
    outputs = Outputs(torch.zeros(count, 4), torch.zeros(3, 4), logits, torch.zeros(count), None)
    assert vote(outputs).probabilities.tolist() == [[1, 0, 0]] * count
