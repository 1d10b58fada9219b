"""The referees of an offline run, on answers whose quality is known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import one_hot

from dhd.judging.label_referee import LabelReferee
from dhd.judging.referee import Referee
from dhd.judging.rules import OFFLINE, judge
from dhd.judging.verdict import Change
from dhd.opinion.witness import Witness
from dhd.scores.outputs import Outputs
from dhd.scores.weighted import interval
from tests.worlds import CLASSES, accuracy, drawn, heard, witness

EQUAL = torch.ones(3) / 3


def outputs_of(scores):
    return Outputs(scores, scores, scores)


@pytest.mark.parametrize(
    ("adviser", "taught", "finding"),
    [
        (None, True, "unconfirmed_gain"),
        (None, False, "clear_gain"),
        ("sees the classes", True, "clear_gain"),
        ("sees noise", True, "disputed_gain"),
        ("sees the same", True, "unconfirmed_gain"),
    ],
)
def test_a_perfect_model_has_helped_only_by_a_witness_that_did_not_teach_it_alone(adviser, taught, finding):
    points, truth = drawn([100] * 3)
    noise = torch.randn(300, 48, generator=torch.Generator().manual_seed(5))
    advisers = [Witness(space=noise + 5 * CLASSES[truth] * (adviser == "sees the classes"))] * bool(adviser)
    own = witness(points, 3)
    advisers = [Witness(space=3 * own.space.flip(1) + noise / 100)] if adviser == "sees the same" else advisers
    referee = Referee(heard([own, *advisers], shares=EQUAL), outputs_of(own.scores), taught=taught)
    candidate = referee.confirm(referee.examine(1, outputs_of(one_hot(truth).float())))
    assert judge(candidate.evidence, OFFLINE)[0].name == finding


def examined(own, labels, **known):
    hearing = heard([own], labels, shares=EQUAL)
    referee = Referee(hearing, outputs_of(own.scores), taught=True)
    seen = Change(referee.original, referee.examine(1, outputs_of(hearing.opinion.probabilities)))
    return replace(LabelReferee.of(hearing, hearing), **known).examine_both(seen).after.evidence


def test_copies_of_one_image_are_one_piece_of_evidence():
    points, truth = drawn([60] * 3)
    own = witness(points, 3)
    wrong = int((own.scores.argmax(1) != truth).nonzero()[0])
    rows = [*range(180), *[wrong] * 20]
    evidence = examined(witness(points[rows], 3), truth[rows][-20:], unseen=one_hot(truth[rows][-20:], 3).float())
    assert (evidence.measured.labels, evidence.measured.effective_labels) == (20, pytest.approx(1))
    assert evidence.tally == (20, 0)
    assert evidence.measured_sigmas == pytest.approx(1)


def test_a_poor_models_right_labels_are_not_suspects():
    named = []
    for seed in range(6):
        points, truth = drawn([60] * 3, 1.2, seed)
        measured = examined(witness(points), truth[-50:]).measured
        assert measured.accuracy.before < 0.7
        named.append(len(measured.suspects))
    assert np.sum(named) <= 3


def test_a_slip_among_clear_classes_is_the_one_suspect():
    points, truth = drawn([60] * 3, 7.0)
    labels = truth[-50:].index_fill(0, torch.tensor(7), (truth[-43] + 1) % 3)
    (suspect,) = examined(witness(points), labels).measured.suspects
    assert (suspect.image, suspect.label, suspect.likely) == ("7", str(int(labels[7])), str(int(truth[-43])))


@pytest.mark.slow
def test_the_intervals_hold_nine_times_in_ten():
    held = []
    for seed in range(40):
        points, truth = drawn([50] * 3, 2.5, seed)
        own = witness(points)
        measured = examined(own, truth[-20:]).measured
        answers = own.scores, heard([own], truth[-20:], shares=EQUAL).opinion.probabilities
        spans = (interval(share, measured.effective_labels) for share in vars(measured.accuracy).values())
        held.append(
            [low <= accuracy(one[:-20], truth[:-20]) <= high for one, (low, high) in zip(answers, spans, strict=True)]
        )
    assert (np.sum(held, 0) >= 32).all()  # Intervals that hold so often give fewer once in 65 times.
