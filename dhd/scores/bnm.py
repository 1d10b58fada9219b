"""The batch nuclear norm (Cui et al., CVPR 2020). Higher is more confident and more balanced."""

import torch
from torch import Tensor


def bnm(probabilities: Tensor) -> float:
    """The sum of the singular values over the number of rows. Only equal numbers of rows can be compared."""
    return float(torch.linalg.svdvals(probabilities.double()).sum() / len(probabilities))
