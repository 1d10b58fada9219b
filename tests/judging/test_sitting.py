from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import binomtest, norm

from dhd.data import open_images
from dhd.judging.label_referee import LabelReferee
from dhd.judging.sitting import Answer, Sitting
from dhd.judging.verdict import Change
from dhd.labelling.drawing import label_weights, worth
from dhd.labelling.given import GivenLabels
from dhd.labelling.hearing import Hearing
from dhd.opinion.correcting import Labels
from dhd.opinion.witness import Witness
from dhd.scores.weighted import WATCHED

NOTHING = torch.zeros(0).long()


def heard(images=300, apart=3.0, copies=0):
    """A hearing of three clusters, whose first `copies` images are one scene, and each image's class."""
    generator, truth = torch.Generator().manual_seed(0), torch.arange(images) % 3
    truth[:copies] = 0
    points = apart * torch.eye(3, 30)[truth] + torch.randn(images, 30, generator=generator)
    points[:copies] = points[0] + 0.01 * torch.randn(copies, 30, generator=generator)
    given = GivenLabels(None, NOTHING, NOTHING, ["a", "b", "c"], [])
    return Hearing([Witness(points[:, :3], points)], None, given, NOTHING.bool()), truth.tolist()


def go_on(sitting, truth, count):
    for _ in range(count):
        place = sitting.ask()
        sitting.answer(place, truth[place])
    return sitting


def test_an_image_is_drawn_as_often_as_its_weight_says():
    hearing, _ = heard(12)
    counts, weights = np.zeros(12), np.zeros(12)
    for seed in range(1000):
        place = (sitting := Sitting(hearing, seed=seed)).ask()
        counts[place] += 1
        weights[place] = sitting.would_be(place, 0).weight
    values = worth(hearing, hearing.labels)
    np.testing.assert_allclose(counts / 1000, values / values.sum(), atol=0.03)
    np.testing.assert_allclose(weights * values / values.sum(), 1 / 12, rtol=1e-3)


def test_the_next_image_depends_on_the_seed_and_the_answers_alone():
    hearing, truth = heard()
    first = go_on(Sitting(hearing, checks=3), truth, 15)
    for count in 0, 5, 11, 14:
        again = Sitting(hearing, checks=3, answers=dict(list(first.answers.items())[:count]))
        assert again.ask() == again.ask() == list(first.answers)[count]
    assert list(go_on(Sitting(hearing, seed=1), truth, 5).answers) != list(first.answers)[:5]


@pytest.mark.parametrize("behind", [0, 1])
def test_the_chances_follow_the_answers_and_are_ready_before_the_last(behind, monkeypatch):
    hearing, truth = heard(apart=1.5)
    sitting = go_on(Sitting(hearing, behind=behind), truth, 7)
    place, places = sitting.ask(), torch.tensor(list(sitting.answers))
    earlier = places[: 7 - behind]
    values = worth(hearing, Labels(earlier, torch.tensor(truth)[earlier], 3))
    values[places] = 0
    assert sitting.would_be(place, 0).weight == pytest.approx(values.sum() / 293 / values[place], rel=1e-3)
    if behind:
        sitting.prepare()
        sitting.answer(place, 0)
        monkeypatch.delattr("dhd.judging.sitting.worth")
        assert sitting.ask() not in sitting.answers


def test_each_scene_is_asked_for_once_whatever_its_answer():
    sitting, asked = Sitting(heard(40, copies=6)[0], checks=12, stale=[39]), []
    while (place := sitting.ask()) is not None:
        asked.append(place)
        sitting.answer(place, "none of these" if place % 2 else 0)
    assert sorted(asked)[1:] == list(range(6, 39))
    with pytest.raises(KeyError):
        sitting.answer(39, 0)


@pytest.mark.slow
def test_check_images_are_drawn_evenly_and_neither_teach_nor_score():
    hearing, truth = heard(60)
    values = worth(hearing, hearing.labels)
    sittings = [go_on(Sitting(hearing, checks=20, seed=seed), truth, 30) for seed in range(30)]
    checks = [place for one in sittings for place, answer in one.answers.items() if answer.check]
    assert (values[checks] > np.median(values)).mean() == pytest.approx(0.5, abs=0.045)
    sitting = sittings[0]
    before, following = sitting.standing(), sitting.ask()
    assert (before.labels, before.checks_needed, sitting.withheld()) == (10, 0, sorted(checks[:20]))
    for place in checks[:20]:
        sitting.answer(place, 0)
    assert (sitting.standing(), sitting.ask()) == (before, following)
    sitting.answer(checks[0], "skipped")
    assert sitting.standing().checks_needed == 1


def test_the_near_copies_of_a_check_image_are_withheld_too():
    assert Sitting(heard(40, copies=6)[0], answers={2: Answer(0, 1, True)}).withheld() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("apart", "goal", "decision"),
    [
        (8, 0.7, "ship"),
        (8, 0.99, "label more"),
        (0.5, 0.9, "do not ship"),
        (8, None, "enough"),
        (1, None, "label more"),
    ],
)
def test_when_to_stop(apart, goal, decision):
    hearing, truth = heard(apart=apart)
    sitting = go_on(Sitting(hearing, goal=goal), truth, 9)
    assert sitting.standing() == (9, None, None, "label more", 1, 0)
    standing = go_on(sitting, truth, 36).standing()
    assert standing.decision == decision
    assert bool(standing.labels_needed) == (decision == "label more")


def test_the_figure_is_the_referees_and_the_interval_a_wide_wilson():
    hearing, truth = heard(apart=1.5)
    places, weights = range(280, 300), np.linspace(0.5, 2, 20)
    sitting = Sitting(hearing, answers={at: Answer(truth[at], one) for at, one in zip(places, weights, strict=True)})
    images, labels = open_images(np.zeros((20, 8, 8), np.uint8)), torch.tensor(truth[280:])
    given = GivenLabels(images, labels, 0 * labels, ["a", "b", "c"], [], torch.from_numpy(weights))
    told = replace(hearing, given=given, stale=torch.zeros(20).bool())
    referee = LabelReferee.of(told, told)
    right = (referee.unseen.argmax(1) == labels).numpy()
    measured = referee.measured(Change(right, right), told.opinion.probabilities.argmax(1))
    assert label_weights(replace(told, stale=torch.arange(20) == 0)).tolist() == [0, *weights[1:]]
    assert sitting.standing() == Sitting(told).standing()
    assert sitting.standing().accuracy == pytest.approx(measured.accuracy.after)

    hearing, truth = heard(apart=20)
    standing = Sitting(hearing, answers={at: Answer(truth[at], 1.0) for at in range(30)}).standing()
    wilson = binomtest(30, 30).proportion_ci(2 * norm.cdf(WATCHED) - 1, "wilson")
    assert standing.interval == pytest.approx(wilson, abs=0.005)
