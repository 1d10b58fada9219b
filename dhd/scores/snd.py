"""Soft neighbourhood density (Saito et al., ICCV 2021). Higher is better, unless the model has collapsed."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

_TEMPERATURE = 0.05


def snd(probabilities: Tensor) -> float:
    """The mean entropy of each row's softmax over its cosines with the other rows. One row gives 0."""
    if len(probabilities) < 2:
        return 0.0
    directions = normalize(probabilities)
    cosines = (directions @ directions.T).fill_diagonal_(-torch.inf)
    return float(torch.special.entr((cosines / _TEMPERATURE).softmax(1)).sum(1).mean())
