"""Turning an ensemble's learners into one network."""

import torch
from torch import nn

from dhd.model.embedder import Embedder
from dhd.model.model import Model


@torch.no_grad()
def merge_learners(model: Model) -> None:
    """Give `model`'s network the mean of its own and its peers' weights, and drop the peers.

    Learners that start from one trained network stay close enough for that. A peer may lack the backbone.
    """
    states = [peer.state_dict() for peer in model.peers]
    merged = {
        name: torch.stack([own, *(state[name] for state in states if name in state)]).mean(0)
        for name, own in model.network.state_dict().items()
        if own.is_floating_point() and any(name in state for state in states)
    }
    model.network.load_state_dict(merged, strict=False)
    model.peers = nn.ModuleList()
    if any(name.startswith("encoder.") for name in merged):
        model.source.follow(Embedder(model.encoder))
