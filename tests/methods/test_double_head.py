"""The double head's methods, each against its update by hand."""

import copy
from dataclasses import replace

import pytest
import torch

from dhd_kernels import _backend
from tests.methods.by_hand import (
    CLASSES,
    LR,
    SOURCE,
    TARGET,
    assert_same_update,
    build,
    distillation_by_hand,
    divergence,
    entropy,
    features_of,
    pick,
    random_outputs,
    self_training_by_hand,
    strong_source,
    task_loss,
    twin_of,
    weak_target,
)

BETA, GAMMA = 0.3, 0.6
GAME = {"beta": BETA, "gamma": GAMMA}
SLOW_FINISH = {"lr": 4 * LR, "finish_rate": 0.25}


def disparity(twin, head, source, target, shift):
    """Equation 17's two terms, for the logits that `head` gives."""
    on_source, on_target = (
        pick(head(features).softmax(1), twin.network.classifier(features).argmax(1)) for features in (source, target)
    )
    return -on_source.log().mean(), -(1 - on_target + shift).log().mean()


def game_by_hand(twin, source, target):
    """The target head's loss, and the adversarial loss of the features."""
    _, fooled = disparity(twin, lambda z: twin.target_head(z) + GAMMA * twin.source_head(z), source, target, 1e-5)
    return sum(disparity(twin, twin.target_head, source, target, 1e-5)), -BETA * fooled


@pytest.mark.parametrize("name", ["double-head-paper", "double-head-kd", "double-head-sl"])
def test_algorithm_1(setup, batch, name):
    method = build(name, setup, **GAME)
    method.stage = method.stages()[0].name
    method.begin()
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    head, adversarial = game_by_hand(twin, source, target)
    task = task_loss(twin, source, batch.labels)
    assert_same_update(method, twin, batch, {"network": task + adversarial, "target_head": head})


def test_algorithm_1_as_printed(setup, batch):
    method = build("double-head-paper", setup, as_printed=True, **GAME)
    twin = twin_of(method)
    source, target = features_of(twin, batch)
    head = sum(disparity(twin, twin.target_head, source, target, 0))
    fooled = sum(disparity(twin, lambda z: twin.source_head(z) + GAMMA * twin.target_head(z), source, target, 0))
    task = task_loss(twin, source, batch.labels)
    assert_same_update(method, twin, batch, {"network": task - BETA * fooled, "target_head": head})


def test_the_distilling_finish(setup, batch):
    method = build("double-head-kd", setup, temperature=2, momentum=0.7, **SLOW_FINISH)
    method.stage = "finish"
    method.begin()
    first, second = random_outputs(), random_outputs()
    method.refresh(first)
    method.refresh(second)
    bank = 0.7 * (first.logits.double() / 2).softmax(1) + 0.3 * (second.logits.double() / 2).softmax(1)
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": distillation_by_hand(twin.network, batch, bank, 2)})


def test_the_self_training_finish(setup, batch):
    method = build("double-head-sl", setup, threshold=0.6, **SLOW_FINISH)
    method.stage = "finish"
    method.begin()
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": self_training_by_hand(twin.network, batch, 0.6)})


@pytest.mark.parametrize("kind", ["dann", "cdan"])
def test_algorithm_2(setup, batch, kind):
    method = build(f"hrn-{kind}", setup, **GAME)
    assert method.source_head is setup.scalar_heads[kind]
    twin = twin_of(method)
    source, target = features_of(twin, batch)

    def condition(features):
        predicted = twin.network.classifier(features).softmax(1).detach()
        return features if kind == "dann" else torch.einsum("nd,nc->ndc", features, predicted).flatten(1)

    def binary(head):
        return -head(condition(source)).sigmoid().log().mean() - (1 - head(condition(target)).sigmoid()).log().mean()

    fooled = binary(lambda z: twin.target_head.layers(z) + GAMMA * twin.source_head.layers(z))
    losses = {"network": task_loss(twin, source, batch.labels) - BETA * fooled}
    assert_same_update(method, twin, batch, losses | {"target_head": binary(twin.target_head.layers)})


@pytest.mark.parametrize("remembered", [SOURCE, 0], ids=["with a memory", "without one"])
def test_the_default_step(setup, batch, remembered):
    batch = replace(batch, source=batch.source[:remembered], labels=batch.labels[:remembered])
    weights = {"information": 0.4, "consistency": 0.7, "threshold": 0.8, "vote": 0.8, "distillation": 1.5}
    opinion = torch.randn(TARGET, CLASSES).softmax(1)
    method = build("double-head", replace(setup, opinion=lambda _: opinion), imagined=5, **weights, **GAME)
    method.refresh(random_outputs())
    # As after earlier steps, the network differs from the original that it distils.
    original = copy.deepcopy(setup.network).double()
    setup.network.classifier.bias.data += torch.randn(CLASSES)
    twin = twin_of(method)
    network = twin.network

    torch.manual_seed(1)
    imagined, imagined_labels = setup.statistics.sample(5)
    imagined = imagined.double()

    def blend(rows):
        share = torch.rand(len(rows), 1).double() / 2
        return (1 - share) * rows + share * rows.roll(1, 0)

    mixed, mixed_imagined = blend((batch.source * 0.9).double()), blend(imagined)
    source = torch.cat([network.neck(imagined), network.features(strong_source(batch))])
    target = network.features(weak_target(batch))
    weak, strong = network.classifier(target).softmax(1), network(batch.target.flip(1).double()).softmax(1)
    task = task_loss(twin, source, torch.cat([imagined_labels, batch.labels]), smoothing=0.1)
    votes = opinion.double()
    information = entropy(weak).mean() + divergence(weak.mean(0, keepdim=True), votes.mean(0))
    confident = weak.amax(1) >= 0.8
    assert 0 < confident.sum() < TARGET
    consistency = -(confident * pick(strong, weak.argmax(1)).log()).mean()
    voted = -(votes[batch.indices] * (weak.log() + strong.log())).sum(1).mean()
    student, teacher = (
        (torch.cat([one(mixed), one.classifier(one.neck(mixed_imagined))]) / 2).softmax(1)
        for one in (network, original)
    )
    head, adversarial = game_by_hand(twin, source, target)
    total = task + adversarial + 0.4 * information + 0.7 * consistency + 0.8 * voted
    total += 1.5 * 4 * divergence(teacher, student)
    assert_same_update(method, twin, batch, {"network.encoder": total, "network.neck": total, "target_head": head})


@pytest.mark.parametrize(
    ("name", "losses"),
    [("double-head-paper", 2), ("hrn-dann", 2), ("mdd", 1), ("cdan", 1), ("self-training", 1)],
)
def test_the_losses_run_in_the_extension(setup, batch, monkeypatch, name, losses):
    cpu, calls = torch.device("cpu"), []
    launch, threads = _backend.launchers[cpu]
    monkeypatch.setitem(_backend.launchers, cpu, (lambda *call: (calls.append(call), launch(*call))[1], threads))
    sum(build(name, setup).losses(batch).values()).backward()
    assert len(calls) == 2 * losses  # Each forward and backward.
