"""The source head's margin as a rank among the source's. The verdict reads it; `domains` has the full drift."""

import torch
from torch import Tensor

from dhd.drift.domains import QUANTILES

# The narrowest step between two quantiles, in logits. Ties would make drift jump on rounding noise.
_MIN_STEP = 0.01


def margin_quantiles(margins: Tensor) -> Tensor:
    """Strictly rising quantiles of the source head's margins on familiar images."""
    quantiles = margins.float().cpu().quantile(torch.linspace(0, 1, QUANTILES))
    ramp = _MIN_STEP * torch.arange(QUANTILES)
    return (quantiles - ramp).cummax(0).values + ramp


def margin_rank(margins: Tensor, quantiles: Tensor) -> Tensor:
    """For each margin, the share of familiar images whose margin is larger, from 0 to 1."""
    lower, upper = quantiles[:-1], quantiles[1:]
    return ((upper - margins[:, None]) / (upper - lower)).clamp(0, 1).mean(1)
