"""How a target has moved as a whole, among a pretrained backbone's standardised embeddings."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.special import entr

from dhd.scores.class_shares import class_shares

# The squared displacement, in variances between the classes, from which the predicted shares mean nothing.
_FAR = 4.0
# The logits vary as one class's do up to the first of these, and as a mixture's from the second.
_ONE_CLASS, _MIXTURE = 0.1, 0.3
# The loss of entropy, against the source's shares, at which predictions count as crowded into few classes.
_CROWDED = 0.2


@dataclass(frozen=True)
class SourceLayout:
    """The source's class `means` [classes, width] and `shares`, and its images' squared distance from those means.

    `logit_spreads` are those of `logit_spreads`, or zeros where they are unknown.
    """

    means: Tensor
    shares: Tensor
    variance: float
    logit_spreads: Tensor

    @property
    def separation(self) -> float:
        """The variance between the classes over that within: 0.05 to 0.1 for defects, and over 0.5 for objects."""
        return max(1e-6, float(self.means.var(0, correction=0).sum()) / self.variance)


@dataclass(frozen=True)
class Displacement:
    """`offset` is to be taken from each embedding, and `size` is its square in variances within a class.

    `far` says how much it outweighs the classes' own differences, and `assumed` how far the source's class shares
    were taken in place of the predicted ones. Both go from 0 to 1.
    """

    offset: Tensor
    size: float
    far: float
    assumed: float


def displacement(embeddings: Tensor, logits: Tensor, source: SourceLayout) -> Displacement:
    """The images' mean offset from their predicted classes, which holds for any class shares.

    A far move pushes the images into few classes, and the source's shares are then the better guess. That is,
    unless the logits vary so little that the target may really be of one class.
    """
    predicted = logits.argmax(1)
    residuals = embeddings - source.means[predicted]
    offset = residuals.mean(0)
    noise = float((residuals - offset).square().sum() / len(logits) / max(1, len(logits) - 1))
    signal = max(0.0, float(offset @ offset) - noise) if len(logits) > 1 else 0.0
    size = signal / source.variance
    far, assumed = min(1.0, size / source.separation / _FAR), 0.0
    within, total = source.logit_spreads.tolist()
    if total > within:
        shares = class_shares(predicted, len(source.means))
        mixed = ramp((_spread(logits) - within) / (total - within), _ONE_CLASS, _MIXTURE)
        assumed = far * mixed * ramp(1 - float(entr(shares).sum() / entr(source.shares).sum()), 0, _CROWDED)
        offset = offset + assumed * (shares - source.shares) @ source.means
    # What chance explains is no displacement.
    return Displacement(offset * signal / (signal + noise + 1e-12), size, far, assumed)


def logit_spreads(logits: Tensor, labels: Tensor) -> Tensor:
    """The variance of labelled images' logits within a class, and in all."""
    counts = labels.bincount(minlength=logits.shape[1]).clamp(min=1)[:, None]
    means = logits.new_zeros(len(counts), len(counts)).index_add(0, labels, logits) / counts
    return torch.tensor([_spread(logits - means[labels]), _spread(logits)])


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, and 1 from `high`."""
    return min(1.0, max(0.0, (value - low) / (high - low)))


def _spread(logits: Tensor) -> float:
    return float((logits - logits.mean(1, keepdim=True)).var(0, correction=0).sum())
