"""The frozen heads' own training, against its losses by hand."""

import pytest
import torch

from dhd.methods import Schedule
from dhd.methods.source import ScalarHeadTraining, SourceHeadTraining
from dhd.model.heads import ScalarHead
from tests.methods.by_hand import DECAY, LR, assert_same_update, pick, twin_of

SCHEDULE = Schedule(lr=LR, weight_decay=DECAY)


def test_the_margin_head_learns_the_predictions(setup, batch):
    method = SourceHeadTraining(setup.network, SCHEDULE, setup.source_head)
    twin = twin_of(method)
    features = twin.network.features(batch.source.double())
    predicted = twin.network.classifier(features).argmax(1)
    assert not torch.equal(predicted, batch.labels)
    loss = -pick(twin.source_head(features).softmax(1), predicted).log().mean()
    assert_same_update(method, twin, batch, {"source_head": loss})


@pytest.mark.parametrize("kind", ["dann", "cdan"])
def test_a_scalar_head_learns_equation_29(setup, batch, kind):
    method = ScalarHeadTraining(setup.network, SCHEDULE, setup.scalar_heads[kind])
    method.source_head.layers[2].weight.data *= 4  # Steep enough for the penalty to count.
    twin = twin_of(method)
    inputs = twin.network.features(batch.source.double())
    if kind == "cdan":
        inputs = torch.einsum("nd,nc->ndc", inputs, twin.network.classifier(inputs).softmax(1)).flatten(1)
    hidden, _, last = twin.source_head.layers
    slopes = ((hidden(inputs) > 0) * last.weight) @ hidden.weight
    penalty = 0.1 * slopes.norm(dim=1).pow(6).mean()
    assert penalty > 0.01
    familiar = -twin.source_head.layers(inputs).sigmoid().log().mean()
    assert_same_update(method, twin, batch, {"source_head": familiar + penalty})


def test_a_wide_product_gives_way_to_a_map_that_keeps_inner_products():
    """Theorem 1 of Long et al. (2018): the randomised map's inner products are unbiased."""
    torch.manual_seed(0)
    features, logits = torch.rand(2, 256), torch.randn(2, 17)
    assert ScalarHead("cdan", 256, 16).condition(features, logits[:, :16]).shape == (2, 4096)
    mapped = torch.stack([ScalarHead("cdan", 256, 17).condition(features, logits) for _ in range(20)])
    assert mapped.shape[1:] == (2, 1024)
    predicted = logits.softmax(1)
    exact = (features @ features.T) * (predicted @ predicted.T)
    torch.testing.assert_close((mapped @ mapped.mT).mean(0), exact, rtol=0.1, atol=0)
