"""One update of each method, against the same update written out in plain float64 torch."""

import copy

import pytest
import torch
from torch import nn

from dhd.data.batch import Batch
from dhd.diagnostics.outputs import Outputs
from dhd.diagnostics.vote import vote
from dhd.methods import METHODS
from dhd.methods.base import Setup
from dhd.methods.settings import Regime, Schedule
from dhd.methods.source import SourceHeadTraining
from dhd.model.heads import two_layer_head
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics
from dhd.training.loop import Trainer
from dhd.training.runtime import Runtime
from dhd_kernels import _backend

INPUTS, WIDTH, FEATURES, CLASSES, SOURCE, TARGET = 7, 6, 5, 3, 4, 9
BETA, GAMMA, LR, DECAY = 0.3, 0.6, 0.5, 0.1


class FixedViews:
    plain = staticmethod(lambda samples: samples)
    weak = staticmethod(lambda samples: samples + 0.1)
    warped = staticmethod(lambda samples: samples * 0.9)
    strong = staticmethod(lambda samples: samples.flip(1))


@pytest.fixture
def setup():
    torch.manual_seed(0)
    neck = nn.Sequential(nn.Linear(WIDTH, FEATURES), nn.Tanh())
    network = Network(nn.Linear(INPUTS, WIDTH), neck, nn.Linear(FEATURES, CLASSES))
    network.classifier.weight.data *= 8
    statistics = ClassStatistics.measure(torch.randn(30, WIDTH), torch.arange(30) % CLASSES, CLASSES)
    return Setup(network, two_layer_head(FEATURES, CLASSES), statistics, FEATURES, CLASSES)


@pytest.fixture
def batch(setup):
    source, target = torch.randn(SOURCE, INPUTS), torch.randn(TARGET, INPUTS)
    return Batch(source, torch.arange(SOURCE) % CLASSES, target, torch.randperm(TARGET), FixedViews())


def build(name, setup, **changes):
    recipe = METHODS[name]
    changes |= {"beta": BETA, "gamma": GAMMA, "lr": LR, "weight_decay": DECAY, "steps": 1000}
    return recipe(setup, recipe.Settings.defaults(Regime.SMALL).updated(changes))


def pick(probabilities, classes):
    return probabilities[torch.arange(len(classes)), classes]


def game_by_hand(twin, source, target):
    """The target head's loss, and the adversarial loss of the features."""
    on_source, on_target = (twin.network.classifier(features).argmax(1) for features in (source, target))
    head = -pick(twin.target_head(source.detach()).softmax(1), on_source).log().mean()
    head -= (1 - pick(twin.target_head(target.detach()).softmax(1), on_target) + 1e-5).log().mean()
    ensemble = twin.target_head(target) + GAMMA * twin.source_head(target)
    return head, BETA * (1 - pick(ensemble.softmax(1), on_target) + 1e-5).log().mean()


def assert_same_update(method, twin, batch, losses):
    """`losses` pairs each part of `twin` with the loss that it alone descends."""
    torch.manual_seed(1)
    Trainer(method, Runtime(torch.device("cpu"))).step(batch)
    rate = LR / 100  # The first of a hundred warm-up steps.
    for part, loss in losses.items():
        weights = list(twin.get_submodule(part).parameters())
        gradients = torch.autograd.grad(loss, weights, retain_graph=True)
        for ours, weight, gradient in zip(method.get_submodule(part).parameters(), weights, gradients, strict=True):
            torch.testing.assert_close(ours.grad.double(), gradient, atol=2e-6, rtol=1e-4)
            # AdamW's first step is the gradient's sign, which rounding decides where the gradient is tiny.
            expected = weight * (1 - rate * DECAY) - rate * gradient / (gradient.abs() + 1e-8)
            clear = gradient.abs() > 1e-5
            torch.testing.assert_close(ours.double()[clear], expected[clear], atol=1e-6, rtol=0)
    for ours, before in zip(method.source_head.parameters(), twin.source_head.parameters(), strict=True):
        assert torch.equal(ours.double(), before)


def test_the_papers_step(setup, batch):
    method = build("double-head-paper", setup)
    twin = copy.deepcopy(method).double()
    source = twin.network.features(batch.source.flip(1).double())
    target = twin.network.features((batch.target + 0.1).double())
    task = -pick(twin.network.classifier(source).softmax(1), batch.labels).log().mean()
    head, adversarial = game_by_hand(twin, source, target)
    assert_same_update(method, twin, batch, {"network": task + adversarial, "target_head": head})


@pytest.mark.parametrize("remembered", [SOURCE, 0], ids=["with a memory", "without one"])
def test_the_default_step(setup, batch, remembered):
    batch = Batch(batch.source[:remembered], batch.labels[:remembered], batch.target, batch.indices, batch.views)
    weights = {"information": 0.4, "consistency": 0.7, "threshold": 0.6, "vote": 0.8, "distillation": 1.5}
    method = build("double-head", setup, imagined=5, **weights)
    outputs = Outputs(torch.randn(TARGET, WIDTH), setup.statistics.mean, torch.randn(TARGET, CLASSES), None)
    method.refresh(outputs)
    # As after earlier steps, the network differs from the original that it distils.
    original = copy.deepcopy(setup.network).double()
    setup.network.classifier.bias.data += torch.randn(CLASSES)
    twin = copy.deepcopy(method).double()
    network = twin.network

    torch.manual_seed(1)
    imagined, imagined_labels = setup.statistics.sample(5)
    imagined = imagined.double()

    def blend(rows):
        share = torch.rand(len(rows), 1).double() / 2
        return (1 - share) * rows + share * rows.roll(1, 0)

    mixed, mixed_imagined = blend((batch.source * 0.9).double()), blend(imagined)
    source = torch.cat([network.neck(imagined), network.features(batch.source.flip(1).double())])
    target = network.features((batch.target + 0.1).double())
    on_source, weak = network.classifier(source).softmax(1), network.classifier(target).softmax(1)
    strong = network(batch.target.flip(1).double()).softmax(1)
    labels = torch.cat([imagined_labels, batch.labels])
    task = -0.9 * pick(on_source, labels).log().mean() - 0.1 * on_source.log().mean()
    votes = vote(outputs).double()
    mean = weak.mean(0)
    information = -(weak * weak.log()).sum(1).mean() + (mean * (mean / votes.mean(0)).log()).sum()
    confident = weak.amax(1) >= 0.6
    assert 0 < confident.sum() < TARGET
    consistency = -(confident * pick(strong, weak.argmax(1)).log()).mean()
    voted = -(votes[batch.indices] * (weak.log() + strong.log())).sum(1).mean()
    student, teacher = (
        (torch.cat([one(mixed), one.classifier(one.neck(mixed_imagined))]) / 2).softmax(1)
        for one in (network, original)
    )
    distillation = 4 * (teacher * (teacher / student).log()).sum(1).mean()
    head, adversarial = game_by_hand(twin, source, target)
    total = task + adversarial + 0.4 * information + 0.7 * consistency + 0.8 * voted + 1.5 * distillation
    assert_same_update(method, twin, batch, {"network.encoder": total, "network.neck": total, "target_head": head})
    assert torch.equal(method.network.classifier.weight.double(), network.classifier.weight)


def test_the_source_head_learns_the_predictions_and_nothing_else_moves(setup, batch):
    method = SourceHeadTraining(setup.network, Schedule(), setup.source_head)
    (loss,) = method.losses(batch).values()
    features = setup.network.features(batch.source)
    predicted = setup.network.classifier(features).argmax(1)
    assert not torch.equal(predicted, batch.labels)
    torch.testing.assert_close(loss, -pick(setup.source_head(features).softmax(1), predicted).log().mean())
    loss.backward()
    assert all(weight.grad is None for weight in setup.network.parameters())


def test_the_losses_run_in_the_extension(setup, batch, monkeypatch):
    cpu, calls = torch.device("cpu"), []
    launch, threads = _backend.launchers[cpu]
    monkeypatch.setitem(_backend.launchers, cpu, (lambda *call: (calls.append(call), launch(*call))[1], threads))
    sum(build("double-head-paper", setup).losses(batch).values()).backward()
    assert len(calls) == 4  # Two losses, each forward and backward.
