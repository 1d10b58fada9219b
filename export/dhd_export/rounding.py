"""Rounding a layer's weights so that the errors cancel, after SQuant (Guo et al., ICLR 2022).

Neighbouring pixels are alike, and after a ReLU all channels are positive. So what a convolution's output feels is
less each weight's error than their sum over a kernel and over a filter, which rounding to nearest lets grow.
"""

import numpy as np


def balanced_round(steps: np.ndarray, limit: int) -> np.ndarray:
    """Whole numbers within ±`limit` for `steps` [filters, channels, kernel], with those two sums kept near exact."""
    rounded = np.rint(steps)
    rounded += _corrections(steps - rounded)
    # Each kernel is now off by at most a half. A filter is mended by moving one weight in its worst kernels.
    errors = steps - rounded
    moves = _corrections(errors.sum(2))[:, :, None]
    chosen = np.arange(steps.shape[2]) == (errors * moves).argmax(2, keepdims=True)
    return (rounded + moves * chosen).clip(-limit, limit)


def _corrections(errors: np.ndarray) -> np.ndarray:
    """Steps of ±1 for the largest `errors` along the last axis, as many as bring their sum within a half of 0."""
    excess = np.rint(errors.sum(-1, keepdims=True))
    ranks = np.argsort(np.argsort(-errors * np.sign(excess), -1), -1)
    return np.sign(excess) * (ranks < np.abs(excess))
