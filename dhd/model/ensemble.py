"""Turning an ensemble's learners into one network."""

from collections.abc import Iterable

import torch
from torch import nn


@torch.no_grad()
def merge_into(network: nn.Module, peers: Iterable[nn.Module]) -> None:
    """Give `network` the mean of its own and its `peers`' weights.

    Learners that start from one trained network stay close enough for that. A peer may lack the backbone.
    """
    states = [peer.state_dict() for peer in peers]
    merged = {
        name: torch.stack([own, *(state[name] for state in states if name in state)]).mean(0)
        for name, own in network.state_dict().items()
        if own.is_floating_point() and any(name in state for state in states)
    }
    network.load_state_dict(merged, strict=False)
