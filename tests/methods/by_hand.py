"""What the tests share that set one update of a method against the same update in plain float64 torch."""

import copy

import torch
from torch import nn

from dhd.data.batches.batch import Batch
from dhd.methods import METHODS, Setup
from dhd.model.heads import SCALAR_KINDS, ScalarHead, two_layer_head
from dhd.model.network import Network
from dhd.model.profile import ClassStatistics
from dhd.model.tuning import Tuning
from dhd.scores.outputs import Outputs
from dhd.training.runtime import Runtime
from dhd.training.trainer import Trainer

INPUTS, WIDTH, FEATURES, CLASSES, SOURCE, TARGET = 7, 6, 5, 3, 4, 9
LR, DECAY, SMOOTHING = 0.01, 0.1, 0.2
CPU = Runtime(torch.device("cpu"))


class FixedViews:
    plain = staticmethod(lambda samples: samples)
    weak = staticmethod(lambda samples: samples + 0.1)
    warped = staticmethod(lambda samples: samples * 0.9)
    strong = staticmethod(lambda samples: samples.flip(1))


def tiny_setup():
    torch.manual_seed(0)
    neck = nn.Sequential(nn.Linear(WIDTH, FEATURES), nn.Tanh())
    network = Network(nn.Linear(INPUTS, WIDTH), neck, nn.Linear(FEATURES, CLASSES))
    network.encoder.pretrained = False
    network.classifier.weight.data *= 8
    statistics = ClassStatistics.measure(torch.randn(30, WIDTH), torch.arange(30) % CLASSES, CLASSES)
    scalar_heads = nn.ModuleDict({kind: ScalarHead(kind, FEATURES, CLASSES) for kind in SCALAR_KINDS})
    return Setup(network, two_layer_head(FEATURES, CLASSES), statistics, FEATURES, CLASSES, scalar_heads, TARGET)


def tiny_batch():
    source, target = torch.randn(SOURCE, INPUTS), torch.randn(TARGET, INPUTS)
    return Batch(source, torch.arange(SOURCE) % CLASSES, target, torch.randperm(TARGET), FixedViews())


def build(name, setup, **changes):
    """The method, with the shared settings that the formulas here assume."""
    defaults = METHODS[name].Settings.defaults(Tuning.SMALL)
    shared = {"lr": LR, "weight_decay": DECAY, "smoothing": SMOOTHING, "source_view": "strong", "target_view": "weak"}
    shared = {key: value for key, value in shared.items() if hasattr(defaults, key)}
    return METHODS[name](setup, defaults.updated(shared | changes))


def random_outputs(images=TARGET):
    features = torch.randn(images, FEATURES)
    return Outputs(features, 2 * torch.randn(images, CLASSES), features)


def twin_of(method):
    return copy.deepcopy(method).double()


def strong_source(batch):
    return batch.source.flip(1).double()


def weak_target(batch):
    return (batch.target + 0.1).double()


def features_of(twin, batch):
    return twin.network.features(strong_source(batch)), twin.network.features(weak_target(batch))


def pick(probabilities, classes):
    return probabilities[torch.arange(len(classes)), classes]


def entropy(probabilities):
    return -(probabilities * probabilities.log()).sum(-1)


def information(probabilities):
    return entropy(probabilities).mean() - entropy(probabilities.mean(0))


def divergence(teacher, student):
    return (teacher * (teacher / student).log()).sum(1).mean()


def task_loss(twin, features, labels, smoothing=SMOOTHING):
    probabilities = twin.network.classifier(features).softmax(1)
    return -(1 - smoothing) * pick(probabilities, labels).log().mean() - smoothing * probabilities.log().mean()


def assert_same_update(method, twin, batch, losses):
    """`losses` pairs each part of `twin` with the loss that it alone descends. No other weight may move."""
    gradients = {}
    for part, loss in losses.items():
        weights = dict(twin.get_submodule(part).named_parameters(prefix=part))
        gradients |= zip(weights, torch.autograd.grad(loss, list(weights.values()), retain_graph=True), strict=True)
    torch.manual_seed(1)
    Trainer(method, CPU).step(batch)
    for (name, ours), weight in zip(method.named_parameters(), twin.parameters(), strict=True):
        if name not in gradients:
            assert torch.equal(ours.double(), weight), name
            continue
        gradient = gradients[name]
        torch.testing.assert_close(ours.grad.double(), gradient, atol=3e-6, rtol=1e-4)
        # AdamW's first step is the gradient's sign, which rounding decides where the gradient is tiny.
        expected = weight * (1 - LR * DECAY) - LR * gradient / (gradient.abs() + 1e-8)
        clear = gradient.abs() > 1e-5
        torch.testing.assert_close(ours.double()[clear], expected[clear], atol=1e-6, rtol=0)


def distillation_by_hand(network, batch, bank, temperature=1.0):
    """DINE's loss, with the mixing weight that `assert_same_update`'s seed draws."""
    torch.manual_seed(1)
    share = float(torch.distributions.Beta(0.3, 0.3).sample())
    assert 1e-3 < share < 1 - 1e-3
    inputs = weak_target(batch)
    logits = network(inputs)
    predicted = logits.softmax(1)
    mixed = network((1 - share) * inputs + share * inputs.roll(1, 0)).softmax(1)
    mixed_labels = ((1 - share) * predicted + share * predicted.roll(1, 0)).detach()
    taught = temperature**2 * divergence(bank[batch.indices], (logits / temperature).softmax(1))
    return taught + information(predicted) + divergence(mixed_labels, mixed)


def self_training_by_hand(network, batch, threshold):
    top = network(weak_target(batch)).softmax(1).amax(1)
    assert 0 < (top >= threshold).sum() < TARGET
    return -top[top >= threshold].log().sum() / TARGET
