"""The methods that only a stream runs, each against its step by hand."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from torch.nn.functional import one_hot

from dhd.data.batches.batch import Batch
from dhd.errors import DhdError
from dhd.methods.shot import cluster_labels
from dhd.methods.streaming.recent_classes import RecentClasses
from dhd.training.online_trainer import ForgetfulTrainer
from dhd.training.trainer import Trainer
from tests.methods.by_hand import (
    CLASSES,
    CPU,
    DECAY,
    FEATURES,
    INPUTS,
    LR,
    TARGET,
    WIDTH,
    assert_same_update,
    build,
    entropy,
    pick,
    twin_of,
    weak_target,
)

THRESHOLD, DIVERSITY, ENTROPY, TEACHING = 0.7, 0.3, 0.6, 1.5
WEIGHTS = {"threshold": THRESHOLD, "diversity": DIVERSITY, "entropy": ENTROPY, "teaching": TEACHING}


def disagreeing(name, setup, **changes):
    """The method with learners that differ, as they do after a few steps."""
    method = build(name, setup, **changes)
    for weight in method.peers.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return method


def with_lots(batch, learners):
    labels = torch.randint(CLASSES, (2 * learners,))
    return Batch(torch.randn(len(labels), INPUTS), labels, batch.target, batch.indices, batch.views)


def meet(method, batch):
    with torch.no_grad():
        method.eval().meet(batch)
    method.train()


def taught_by(teacher, student, batch, threshold=THRESHOLD):
    confidence, labels = teacher(weak_target(batch)).softmax(1).max(1)
    sure = confidence >= threshold
    assert 0 < sure.sum() < TARGET
    return -pick(student(batch.target.flip(1).double()).softmax(1), labels)[sure].log().sum() / TARGET


def self_terms(learner, batch, sharpness=ENTROPY, diversity=DIVERSITY):
    predicted = learner(weak_target(batch)).softmax(1)
    return sharpness * entropy(predicted).mean() - diversity * entropy(predicted.mean(0))


def smoothed(logits, labels):
    logs = logits.log_softmax(1)
    return -0.9 * pick(logs, labels).mean() - 0.1 * logs.mean()


def below_the_classifiers(losses):
    """The default holds each learner's classifier still."""
    names = ["network", *(f"peers.{index}" for index in range(len(losses) - 1))]
    return {f"{name}.{part}": loss for name, loss in zip(names, losses, strict=True) for part in ("encoder", "neck")}


def assert_same_steps(method, twin, batch, steps, lr=LR, decay=DECAY):
    """`steps` are functions that give the losses of successive updates."""
    optimiser = torch.optim.AdamW(twin.parameters(), lr, weight_decay=decay)
    for loss in steps:
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()
    torch.manual_seed(1)
    Trainer(method, CPU).step(batch)
    for (name, ours), weight in zip(method.named_parameters(), twin.parameters(), strict=True):
        torch.testing.assert_close(ours.double(), weight, atol=2e-5, rtol=0, msg=name)
        if weight.grad is not None:
            torch.testing.assert_close(ours.grad.double(), weight.grad, atol=1e-5, rtol=1e-4, msg=name)


def test_crodobo_as_published_steps_on_the_source_and_then_on_the_target(setup, batch):
    method, batch = disagreeing("crodobo", setup, paper=True, threshold=THRESHOLD), with_lots(batch, 2)
    meet(method, batch)
    twin = twin_of(method)
    u, v = twin.learners

    def on_source():
        lots = zip((u, v), (batch.source + 0.1).double().chunk(2), batch.labels.chunk(2), strict=True)
        return sum(-pick(learner(images).softmax(1), labels).log().mean() for learner, images, labels in lots)

    def on_target():
        return sum(taught_by(peer, own, batch) + self_terms(own, batch, 1, 0.4) for own, peer in [(u, v), (v, u)])

    assert_same_steps(method, twin, batch, [on_source, on_target])


@pytest.mark.parametrize("learners", [1, 2, 3])
@pytest.mark.parametrize("balance", [0, 0.5])
def test_crodobo(setup, batch, learners, balance):
    opinion = torch.randn(TARGET, CLASSES).softmax(1)
    setup = replace(setup, opinion=lambda _: opinion)
    method = disagreeing("crodobo", setup, learners=learners, imagined=5, vote=0.8, **WEIGHTS)
    batch = with_lots(batch, learners)
    meet(method, batch)
    method.balance = balance
    twin, losses = twin_of(method), []
    torch.manual_seed(1)
    lots = zip(twin.learners, batch.source.flip(1).double().chunk(learners), batch.labels.chunk(learners), strict=True)
    for own, images, labels in lots:
        imagined, classes = setup.statistics.sample(5)
        embeddings = torch.cat([own.encoder(images), imagined.double()])
        loss = smoothed(own.classifier(own.neck(embeddings)), torch.cat([labels, classes]))
        teachers = [peer for peer in twin.learners if peer is not own] or [own]
        loss = loss + TEACHING * sum(taught_by(peer, own, batch) for peer in teachers) / len(teachers)
        for view in weak_target(batch), batch.target.flip(1).double():
            loss = loss - 0.8 * (opinion * own(view).log_softmax(1)).sum(1).mean()
        losses.append(loss + self_terms(own, batch, diversity=balance * DIVERSITY))
    assert_same_update(method, twin, batch, below_the_classifiers(losses))


def test_continual_crodobo_has_the_target_terms_alone(setup, batch):
    method, batch = disagreeing("crodobo-continual", setup, vote=0, **WEIGHTS), with_lots(batch, 0)
    meet(method, batch)
    method.balance = 1.0
    twin = twin_of(method)
    u, v = twin.learners
    losses = [TEACHING * taught_by(peer, own, batch) + self_terms(own, batch) for own, peer in [(u, v), (v, u)]]
    assert_same_update(method, twin, batch, below_the_classifiers(losses))


@pytest.mark.parametrize("which", ["one", "all"])
def test_crodobo_with_mixmatch(setup, batch, which):
    method = disagreeing("crodobo-mixmatch", setup, mixmatch=which, unlabelled=5, imagined=0, vote=0, **WEIGHTS)
    batch = with_lots(batch, 2)
    meet(method, batch)
    method.balance = 1.0
    twin, losses = twin_of(method), []
    u, v = twin.learners
    torch.manual_seed(1)
    for own, peer, images, labels in zip((u, v), (v, u), batch.source.chunk(2), batch.labels.chunk(2), strict=True):
        if own is v and which == "one":
            taught = taught_by(peer, own, batch)
        else:
            squares = peer(weak_target(batch)).softmax(1).detach() ** 2
            wanted = torch.cat([one_hot(labels, CLASSES), squares / squares.sum(1, keepdim=True)])
            inputs = torch.cat([(images + 0.1).double(), weak_target(batch)])
            drawn, partners = float(torch.distributions.Beta(0.75, 0.75).sample()), torch.randperm(len(inputs))
            kept = max(drawn, 1 - drawn)
            mixed = own(kept * inputs + (1 - kept) * inputs[partners]).softmax(1)
            wanted = kept * wanted + (1 - kept) * wanted[partners]
            taught = -(wanted * mixed.log())[:2].sum() / 2 + 5 * (mixed - wanted)[2:].square().sum() / TARGET
        losses.append(smoothed(own(images.flip(1).double()), labels) + TEACHING * taught + self_terms(own, batch))
    assert_same_update(method, twin, batch, below_the_classifiers(losses))


@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.LayerNorm])
def test_tent_trains_batch_norms_or_else_layer_norms(setup, batch, norm):
    network = setup.network
    network.encoder = nn.Sequential(network.encoder, norm(WIDTH), nn.Dropout(0.5))
    network.neck.append(nn.LayerNorm(FEATURES))
    method = build("tent", setup).train()
    twin = twin_of(method)
    (linear, layer, _), head = twin.network.encoder, twin.network.on_embeddings()
    rows, axis = linear(batch.target.double()), 0 if norm is nn.BatchNorm1d else 1
    rows = (rows - rows.mean(axis, keepdim=True)) / (rows.var(axis, correction=0, keepdim=True) + 1e-5).sqrt()
    loss = entropy(head(rows * layer.weight + layer.bias).softmax(1)).mean()
    trained = ["network.encoder.1"] + ["network.neck.2"] * (norm is nn.LayerNorm)
    assert_same_update(method, twin, batch, dict.fromkeys(trained, loss))


def test_tent_refuses_a_network_without_norms(setup):
    with pytest.raises(DhdError, match="has none"):
        build("tent", setup)


def test_conda_learns_from_the_batch_and_its_buffer_and_refills_it(setup, batch):
    method = build("conda", setup, slots=2, weight=0.7)
    method.kept = torch.randn(5, INPUTS)
    twin, joined = twin_of(method), torch.cat([batch.target, method.kept])
    features = twin.network.features(joined.double()).detach()
    predicted = twin.network.classifier(features).softmax(1)
    labels = cluster_labels(features, predicted)
    meet(method, batch)
    torch.manual_seed(1)
    order, share = torch.randperm(len(joined)), float(torch.distributions.Beta(1.0, 1.0).sample())
    inputs, wanted = (joined + 0.1).double()[order], one_hot(labels, CLASSES)[order]
    mixed = twin.network((1 - share) * inputs + share * inputs.roll(1, 0)).softmax(1)
    clusters = -(((1 - share) * wanted + share * wanted.roll(1, 0)) * mixed.log()).sum(1).mean()
    loss = entropy(mixed).mean() + (mixed.mean(0) * (CLASSES * mixed.mean(0)).log()).sum() + 0.7 * clusters
    assert_same_update(method, twin, batch, {"network.encoder": loss, "network.neck": loss})

    method.leave(batch)
    kept, confidence = {joined.tolist().index(row) for row in method.kept.tolist()}, pick(predicted, labels).tolist()
    for label in range(CLASSES):
        members = set((labels == label).nonzero()[:, 0].tolist())
        surest_new = sorted(members & set(range(TARGET)), key=confidence.__getitem__)[-2:]
        assert set(surest_new) <= kept
        assert len(kept & members) == min(2, len(members))


def test_the_forgetful_optimiser_scales_each_gradient_by_its_rows_history(setup, batch):
    method = build("replay", setup)
    trainer, weight = ForgetfulTrainer(method, CPU), method.network.encoder.weight
    expected, squares = weight.detach().clone(), 0
    for step in 1, 2, 3:
        trainer.step(batch)
        squares = 0.999 * squares + 0.001 * weight.grad**2
        expected = expected * (1 - LR * DECAY) - LR * weight.grad / ((squares / (1 - 0.999**step)).sqrt() + 1e-8)
        squares = squares.mean(1, keepdim=True)
    torch.testing.assert_close(weight.detach(), expected)


def test_balance_needs_recent_images_of_many_classes():
    recent, mixed, one_class = RecentClasses(10), torch.arange(60) % 10, torch.zeros(1, dtype=torch.long)
    assert recent.balance(mixed[:1]) < 0.2
    assert recent.balance(mixed) == 1
    assert recent.balance(one_class.repeat(64)) == 0
    assert recent.balance(mixed) == 1
    one_by_one = [recent.balance(one_class) for _ in range(80)]
    assert (one_by_one[0], one_by_one[-1]) == (1, 0)


def test_a_small_sample_of_many_classes_is_not_taken_for_skew():
    torch.manual_seed(0)
    assert RecentClasses(31).balance(torch.randint(31, (40,))) == 1
    assert RecentClasses(31).balance(torch.randint(10, (400,))) == 0
