"""The small net with its batch norms folded, against its own plain layers."""

import pytest
import torch
from torch import nn

from dhd.model.backbones.small import SmallNet, folded_norms


@pytest.fixture
def encoder():
    torch.manual_seed(0)
    net = SmallNet((12, 20), standardise=True).double()
    for norm in net.layers[1::3]:
        for values in norm.weight, norm.bias, norm.running_mean:
            nn.init.normal_(values)
        nn.init.uniform_(norm.running_var, 0.01, 2)
    return nn.Sequential(net)


def outputs_and_gradients(encoder):
    pixels = torch.rand(3, 3, 12, 20, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    outputs = encoder(pixels)
    return outputs, *torch.autograd.grad(outputs.square().mean(), list(encoder.parameters()))


@pytest.mark.parametrize("training", [False, True])
def test_folding_changes_no_output_and_no_gradient(encoder, training):
    plain = outputs_and_gradients(encoder.train(training))
    with folded_norms(encoder):
        torch.testing.assert_close(outputs_and_gradients(encoder), plain)


def test_batch_norm_is_skipped_only_within_the_block(encoder):
    calls = []
    encoder.eval()[0].layers[1].register_forward_hook(lambda *_: calls.append(1))
    with folded_norms(encoder):
        outputs_and_gradients(encoder)
    assert not calls
    with pytest.raises(KeyboardInterrupt), folded_norms(encoder):
        raise KeyboardInterrupt
    outputs_and_gradients(encoder)
    assert calls
