import torch
from torch import nn

from dhd.model.backbones.undrawn import Undrawn


def test_parameters_are_not_drawn_and_other_tensors_are():
    state = torch.get_rng_state()
    with Undrawn():
        layers = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Linear(4, 4), nn.Embedding(3, 4))
        nn.init.kaiming_normal_(layers[0].weight)
        assert torch.equal(torch.get_rng_state(), state)
        assert torch.empty(5).uniform_(1, 2).min() >= 1
    assert all(weight.requires_grad and not weight.any() for weight in layers.parameters())
