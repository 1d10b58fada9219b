"""Average thresholded confidence (Garg et al., ICLR 2022): an accuracy estimate without labels."""

import numpy as np
from torch import Tensor


def atc(confidence: Tensor, source_quantiles: Tensor, source_accuracy: float) -> float:
    """The share of `confidence` above the level that as many held-out source images reach as are right."""
    levels = np.linspace(0, 1, len(source_quantiles))
    threshold = np.interp(1 - source_accuracy, levels, source_quantiles.numpy())
    if source_accuracy == 1:
        # With no error to place it by, the level lies somewhere below the least confident source image.
        threshold *= 0.75
    return float((confidence >= threshold).float().mean())
