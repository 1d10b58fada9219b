"""The baselines that replay the source, each against its update by hand."""

import math
from itertools import permutations, product

import pytest
import torch

from dhd.training.trainer import Trainer
from tests.methods.by_hand import (
    CPU,
    DECAY,
    FEATURES,
    LR,
    WIDTH,
    assert_same_update,
    build,
    entropy,
    features_of,
    pick,
    strong_source,
    task_loss,
    twin_of,
    weak_target,
)

RAMP, STEPS_DONE = {"reversal": 0.7, "ramp": 10}, 6
REVERSAL = 0.7 * math.tanh(6 / 10)


def test_replay(setup, batch):
    method = build("replay", setup)
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": task_loss(twin, features_of(twin, batch)[0], batch.labels)})


@pytest.mark.parametrize("apart", [False, True])
def test_batch_norm_sees_the_sides_together_or_apart(setup, batch, apart):
    setup.network.neck.insert(0, torch.nn.BatchNorm1d(WIDTH, affine=False))
    method = build("coral", setup, weight=50, apart=apart)
    twin = twin_of(method)
    sides = [twin.network.encoder(inputs) for inputs in (strong_source(batch), weak_target(batch))]

    def normalised(side):
        rows = side if apart else torch.cat(sides)
        return (side - rows.mean(0)) / (rows.var(0, correction=0) + 1e-5).sqrt()

    source, target = (twin.network.neck[1:](normalised(side)) for side in sides)
    distance = torch.linalg.matrix_norm(source.T.cov() - target.T.cov()) ** 2 / (4 * FEATURES**2)
    assert_same_update(method, twin, batch, {"network": task_loss(twin, source, batch.labels) + 50 * distance})


@pytest.mark.parametrize(("name", "changes"), [("dann", {}), ("cdan", {"entropy": False}), ("cdan", {"entropy": True})])
def test_a_domain_discriminator(setup, batch, name, changes):
    method = build(name, setup, **RAMP, **changes)
    method.steps_done = STEPS_DONE
    twin = twin_of(method)
    source, target = features_of(twin, batch)

    def side(features, sign):
        predicted = twin.network.classifier(features).softmax(1).detach()
        inputs = features if name == "dann" else torch.einsum("nd,nc->ndc", features, predicted).flatten(1)
        weights = 1 + (-entropy(predicted)).exp() * changes.get("entropy", False)
        return -(weights * (sign * twin.discriminator.layers(inputs)[:, 0]).sigmoid().log()).sum() / weights.sum()

    domain = (side(source, 1) + side(target, -1)) / 2
    task = task_loss(twin, source, batch.labels)
    assert_same_update(method, twin, batch, {"network": task - REVERSAL * domain, "discriminator": domain})


def test_mdd(setup, batch):
    method = build("mdd", setup, margin=3, **RAMP)
    method.steps_done = STEPS_DONE
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    on_source, on_target = (
        pick(twin.target_head(features).softmax(1), twin.network.classifier(features).argmax(1))
        for features in (source, target)
    )
    disparity = -3 * on_source.log().mean() - (1 - on_target + 1e-6).log().mean()
    task = task_loss(twin, source, batch.labels)
    assert_same_update(method, twin, batch, {"network": task - REVERSAL * disparity, "target_head": disparity})


def test_dan(setup, batch):
    method = build("dan", setup, weight=0.8)
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    joint = torch.cat([source, target]).detach()
    spread = (joint[:, None] - joint).square().sum(2).mean()

    def mean_kernel(pairs):
        distances = torch.stack([(first - second).square().sum() for first, second in pairs])
        return sum((-distances / (2 * width * spread)).exp() for width in (1 / 8, 1 / 4, 1 / 2, 1, 2)).mean()

    within = mean_kernel(permutations(source, 2)) + mean_kernel(permutations(target, 2))
    mmd = within - 2 * mean_kernel(product(source, target))
    assert_same_update(method, twin, batch, {"network": task_loss(twin, source, batch.labels) + 0.8 * mmd})


def test_coral(setup, batch):
    method = build("coral", setup, weight=500)
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    distance = torch.linalg.matrix_norm(source.T.cov() - target.T.cov()) ** 2 / (4 * FEATURES**2)
    assert_same_update(method, twin, batch, {"network": task_loss(twin, source, batch.labels) + 500 * distance})


def test_ent_takes_two_steps(setup, batch):
    method = build("ent", setup, weight=0.4)
    twin = twin_of(method)
    optimiser = torch.optim.AdamW(twin.parameters(), LR, weight_decay=DECAY)
    task_loss(twin, features_of(twin, batch)[0], batch.labels).backward()
    optimiser.step()
    optimiser.zero_grad()
    (0.4 * entropy(twin.network.classifier(features_of(twin, batch)[1]).softmax(1)).mean()).backward()
    optimiser.step()
    Trainer(method, CPU).step(batch)
    for ours, weight in zip(method.parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.grad.double(), weight.grad, atol=3e-6, rtol=1e-4)
        torch.testing.assert_close(ours.double(), weight, atol=1e-5, rtol=0)
