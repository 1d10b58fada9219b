"""Those that have a view of the target, and their views made comparable."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_WIDEST = 2048
_TINY = 1e-12


@dataclass(frozen=True)
class Witness:
    """A view of the same n images: class `scores` [n, classes] such as logits, a `space` [n, width], or both.

    The space is made of equally wide blocks, each of which counts by its entry in `weights`.
    """

    scores: Tensor | None = None
    space: Tensor | None = None
    weights: tuple[float, ...] = (1.0,)


def mean_of(rows: Tensor, counts: Tensor) -> Tensor:
    """Each row stands for its entry in `counts` [n, 1] of images."""
    return (counts * rows).sum(0) / counts.sum()


def standard_scores(witnesses: Sequence[Witness], counts: Tensor) -> tuple[Tensor, Tensor]:
    """Their joint scores [n, classes], each class's with a mean of 0 and a deviation of 1, and the means taken away.

    So neither how sure a witness is nor how much it favours a class changes the first.
    """

    def standardised(scores: Tensor) -> tuple[Tensor, Tensor]:
        mean = mean_of(scores, counts)
        variance = (scores - mean).square().mean(0)
        # The score of a class that a table never gives, or that a small batch lacks, is not to be magnified.
        spread = (variance + variance.mean() * (0.1 + 2 * scores.shape[1] / len(scores)) + _TINY).sqrt()
        return (scores - mean) / spread, mean / spread

    given = [one.scores - one.scores.mean(1, keepdim=True) for one in witnesses if one.scores is not None]
    return standardised(torch.stack([torch.add(*standardised(scores)) for scores in given]).sum(0))


def directions(witnesses: Sequence[Witness], counts: Tensor) -> Tensor:
    """Unit vectors in all their spaces at once, from the images' mean."""
    blocks = [counts[:, :0]]
    for witness in witnesses:
        if witness.space is not None:
            for block, weight in zip(witness.space.chunk(len(witness.weights), 1), witness.weights, strict=True):
                block = functional.adaptive_avg_pool1d(block, _WIDEST) if block.shape[1] > _WIDEST else block
                block = block - block[0]  # Or rounding would give a direction to images that are all alike.
                block = block - mean_of(block, counts)
                blocks.append(weight * block / block.square().sum(1).mean().sqrt().clamp(min=_TINY))
    return functional.normalize(torch.cat(blocks, 1))
