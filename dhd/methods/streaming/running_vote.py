"""How balanced a stream has been, and the vote with which a stream from a version 1 checkpoint goes on.

No new stream uses that vote, since its sums show the features of the first images.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dhd.scores.class_shares import skew

_RECENT_IMAGES_A_CLASS = 4
_ROUNDS = 8
_CLASSIFIER_WEIGHT, _CLASSIFIER_WEIGHT_IF_SKEWED = 0.2, 1.0
_CENTRE_WEIGHT = 22.0
_SHARE_WEIGHT, _SHARE_WEIGHT_IF_SKEWED = -1.5, 2.0
# How many images a source class's centre, and the prior on each class's count, stand for.
_LANDMARK_IMAGES, _PRIOR_IMAGES = 3.0, 3.0
# The means follow about this many images a class, so that they move on with the domain.
_WINDOW = 50
_MAX_WIDTH = 1024


class RecentClasses(nn.Module):
    """Fading counts of the predicted classes."""

    counts: Tensor

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.register_buffer("counts", torch.zeros(classes))

    def balance(self, predicted: Tensor) -> float:
        """Count a batch in. Returns 1 if the last few images a class look balanced, down to 0 if not or if too few."""
        classes = len(self.counts)
        room = max(0, _RECENT_IMAGES_A_CLASS * classes - len(predicted))
        self.counts *= (room / self.counts.sum().clamp(min=1)).clamp(max=1)
        self.counts += predicted.bincount(minlength=classes)
        recent = self.counts.round().long().cpu()
        return (1 - skew(torch.repeat_interleave(recent), classes)) * min(1.0, float(self.counts.sum()) / classes)


class RunningVote(nn.Module):
    """A second opinion on a batch, from the class centres that the stream has shown so far:

        q_i = softmax(a·log p_i + τ·cos(x_i, centre) − η·log(count + 3))

    Distances are whitened by the stream's scatter. The last term keeps one class from swallowing another. Where
    the stream is not balanced it is left out, and the classifier counts for more. The centres and the scatter start
    from the source's classes, and like weights they are moved by every image.
    """

    origin: Tensor
    centres: Tensor
    counts: Tensor
    scatter: Tensor

    def __init__(self, landmarks: Tensor) -> None:
        super().__init__()
        self.rectified = bool(landmarks.min() >= 0)
        self.register_buffer("origin", self._tamed(landmarks).mean(0))
        self.register_buffer("centres", self._unit(landmarks))
        self.register_buffer("counts", torch.zeros(len(landmarks)))
        self.register_buffer("scatter", _LANDMARK_IMAGES * self.centres.T @ self.centres)

    def forward(self, embeddings: Tensor, logits: Tensor, balance: float) -> Tensor:
        """Class probabilities [n, classes], after which the batch counts towards the means."""
        vectors, window = self._unit(embeddings), _WINDOW * len(self.counts)
        self.scatter.mul_((1 - 1 / window) ** len(vectors)).addmm_(vectors.T, vectors)
        weights = (self.counts + _LANDMARK_IMAGES)[:, None]
        white, earlier = self._whitened(torch.cat([vectors, weights * self.centres])).tensor_split([len(vectors)])
        trust = _CLASSIFIER_WEIGHT + (1 - balance) * _CLASSIFIER_WEIGHT_IF_SKEWED
        opinion, votes = trust * logits.log_softmax(1), logits.softmax(1)
        for _ in range(_ROUNDS):
            centres = functional.normalize(earlier + votes.T @ white)
            present = votes.sum(0) + _PRIOR_IMAGES
            shares = balance * _SHARE_WEIGHT * (self.counts + present).log()
            shares += (1 - balance) * _SHARE_WEIGHT_IF_SKEWED * present.log()
            votes = (opinion + _CENTRE_WEIGHT * functional.normalize(white) @ centres.T + shares).softmax(1)
        self.centres.copy_((weights * self.centres + votes.T @ vectors) / (weights + votes.sum(0)[:, None]))
        self.counts.mul_((1 - 1 / window) ** len(vectors)).add_(votes.sum(0))
        return votes

    def _tamed(self, rows: Tensor) -> Tensor:
        """What comes out of a ReLU is mostly near zero with a few spikes, which would decide every distance."""
        rows = rows.clamp(min=0).sqrt() if self.rectified else rows
        if rows.shape[1] <= _MAX_WIDTH:
            return rows
        # Apple's GPUs pool only by a whole factor.
        return functional.adaptive_avg_pool1d(rows.cpu(), _MAX_WIDTH).to(rows.device)

    def _unit(self, rows: Tensor) -> Tensor:
        return functional.normalize(self._tamed(rows) - self.origin)

    def _whitened(self, rows: Tensor) -> Tensor:
        shrunk = self.scatter / self.scatter.diagonal().mean().clamp(min=1e-12)
        shrunk.diagonal().add_(1)
        return torch.linalg.solve_triangular(torch.linalg.cholesky(shrunk).T, rows, upper=True, left=False)
