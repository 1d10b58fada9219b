"""The methods that see no source image, each against its labels and its updates by hand."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from tests.methods.by_hand import (
    CLASSES,
    TARGET,
    assert_same_update,
    build,
    distillation_by_hand,
    information,
    pick,
    random_outputs,
    self_training_by_hand,
    twin_of,
    weak_target,
)


def enter(method, stage, outputs):
    """Start a stage as the loop does. Returns whether the network was drawn anew."""
    before = copy.deepcopy(method.network)
    method.stage = stage
    method.refresh(outputs)
    method.begin()
    changed = {not old.equal(new) for old, new in zip(before.parameters(), method.network.parameters(), strict=True)}
    (renewed,) = changed
    return renewed


def clusters_by_hand(outputs):
    points = np.c_[outputs.features.double(), np.ones(len(outputs.features))]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    weights, labels = outputs.logits.double().softmax(1).numpy(), outputs.predicted.numpy()
    for _ in range(2):
        present = np.unique(labels)
        centroids = [np.average(points, 0, weights[:, label]) for label in present]
        labels = present[cdist(points, centroids, "cosine").argmin(1)]
        weights = np.eye(CLASSES)[labels]
    return torch.from_numpy(labels)


def assert_shot_update(method, batch, outputs):
    twin = twin_of(method)
    predicted = twin.network(weak_target(batch)).softmax(1)
    loss = information(predicted) - 0.4 * pick(predicted, clusters_by_hand(outputs)[batch.indices]).log().mean()
    assert_same_update(method, twin, batch, {"network.encoder": loss, "network.neck": loss})


def test_self_training(setup, batch):
    method = build("self-training", setup, threshold=0.6)
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": self_training_by_hand(twin.network, batch, 0.6)})


def test_shot(setup, batch):
    method, outputs = build("shot", setup, weight=0.4), random_outputs()
    assert not enter(method, "shot", outputs)
    assert_shot_update(method, batch, outputs)


@pytest.mark.parametrize("handicap", [0, 6], ids=["all classes", "one class never predicted"])
def test_shots_clusters(setup, handicap):
    method, outputs = build("shot", setup), random_outputs(200)
    outputs.logits[:, 1] = (outputs.logits[:, 1] - handicap).clamp(max=-5 if handicap else None, min=-20)
    method.refresh(outputs)
    assert (1 in outputs.predicted) == (1 in method.labels) == (not handicap)
    assert not method.labels.equal(outputs.predicted)
    assert method.labels.equal(clusters_by_hand(outputs))


@pytest.mark.parametrize("name", ["hd-shot", "sd-shot"])
def test_black_box_shot_copies_and_then_runs_shot(setup, batch, name):
    method, teacher = build(name, setup, weight=0.4), random_outputs()
    assert enter(method, "copy", teacher)
    twin = twin_of(method)
    top, labels = teacher.logits.double().softmax(1)[batch.indices].max(1)
    errors = -pick(twin.network(weak_target(batch)).softmax(1), labels).log()
    assert_same_update(method, twin, batch, {"network": (errors * top if name == "sd-shot" else errors).mean()})

    own = random_outputs()
    assert not enter(method, "shot", own)
    assert_shot_update(method, batch, own)


def test_dine_distils_and_then_sharpens(setup, batch):
    method, teacher, own = build("dine", setup, momentum=0.7), random_outputs(), random_outputs()
    assert enter(method, "distil", teacher)
    method.refresh(own)
    taught = teacher.logits.double().softmax(1)
    top = taught.amax(1, keepdim=True)
    bank = 0.7 * torch.where(taught == top, top, (1 - top) / (CLASSES - 1)) + 0.3 * own.logits.double().softmax(1)
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": distillation_by_hand(twin.network, batch, bank)})

    assert not enter(method, "sharpen", own)
    twin = twin_of(method)
    assert_same_update(method, twin, batch, {"network": information(twin.network(weak_target(batch)).softmax(1))})


def test_dine_stops_once_no_prediction_changes(setup):
    method, first, second = build("dine", setup), random_outputs(), random_outputs()
    method.stage, verdicts = "sharpen", []
    for outputs in first, second, replace(second, logits=2 * second.logits):
        method.refresh(outputs)
        verdicts.append(method.converged)
    assert verdicts == [False, False, True]


def test_nll_ot(setup, batch):
    method, teacher = build("nll-ot", setup), random_outputs()
    teacher.logits[:, 0] += 3
    assert enter(method, "adapt", teacher)
    # At the 25th power, Sinkhorn's answer on so few images is the best assignment with equal shares.
    share = TARGET // CLASSES
    _, places = linear_sum_assignment(teacher.logits.log_softmax(1).repeat_interleave(share, 1), maximize=True)
    labels = torch.from_numpy(places // share)
    assert not labels.equal(teacher.predicted)
    twin = twin_of(method)
    loss = -pick(twin.network(weak_target(batch)).softmax(1), labels[batch.indices]).log().mean()
    assert_same_update(method, twin, batch, {"network": loss})


def test_nll_kl(setup, batch):
    method, teacher = build("nll-kl", setup), random_outputs()
    assert enter(method, "adapt", teacher)
    taught = teacher.logits.double().softmax(1)
    labels = taught / taught.sum(0).sqrt()
    labels /= labels.sum(1, keepdim=True)
    twin = twin_of(method)
    loss = -(labels[batch.indices] * twin.network(weak_target(batch)).softmax(1).log()).sum(1).mean()
    assert_same_update(method, twin, batch, {"network": loss})
