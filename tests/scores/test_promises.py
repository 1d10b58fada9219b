import math

import numpy as np
import pytest

from dhd.scores.promises import error_threshold, p_value, recall_threshold, trials_needed
from dhd.scores.temperature import fit_temperature


def test_a_p_value_is_the_larger_of_two_that_are_counted_out():
    long_run = sum(math.comb(40, k) * 0.2**k * 0.8 ** (40 - k) for k in range(3))
    # 2 failures here and 9, the fewest that are over a fifth, among 40 more.
    second_sample = sum(math.comb(11, k) * math.comb(69, 40 - k) for k in range(3)) / math.comb(80, 40)
    assert second_sample > long_run
    assert p_value(2, 40, 0.2) == pytest.approx(second_sample)
    assert p_value(0, 5, 0.01) == pytest.approx(0.99**5)


def test_the_trials_needed_are_the_fewest_that_pass():
    # Three failures all fall in the second sample one time in eight, and four one time in sixteen.
    assert trials_needed(0.05, 0.1) == 60
    assert trials_needed(0.05, 0.1, seen=0.03) > 300
    assert trials_needed(0.05, 0.1, seen=0.06) is None


def test_a_recall_holds_nine_times_in_ten_and_gives_little_away():
    # A uniform score's threshold is the share that it misses.
    missed = np.array([recall_threshold(scores, 0.9, 0.1) for scores in np.random.default_rng(0).random((200, 200))])
    assert (missed > 0.1).mean() <= 0.1
    assert missed.mean() > 0.05


@pytest.mark.slow
def test_an_error_holds_nine_times_in_ten_and_answers_many():
    generator, thresholds = np.random.default_rng(0), []
    for scores in generator.random((200, 600)):
        # Above a threshold t the error is (1 - t) / 5, which is a tenth at 0.5.
        thresholds.append(error_threshold(scores, generator.random(600) < 0.4 * (1 - scores), 0.1, 0.1) or 1.0)
    assert np.mean(np.less(thresholds, 0.5)) <= 0.1
    assert np.median(thresholds) < 0.9


@pytest.mark.slow
def test_promises_on_scenes_hold_nine_times_in_ten():
    generator, groups = np.random.default_rng(0), np.repeat(np.arange(40), 8)
    broken = {"grouped": [], "singly": []}
    for scenes in generator.random((100, 40)):
        # A quarter is wrong at any threshold, and a uniform score's threshold is the share that it misses.
        scores, wrong = scenes[groups] + generator.normal(0, 1e-4, 320), (generator.random(40) < 0.25)[groups]
        for name, own in ("grouped", groups), ("singly", None):
            promised = error_threshold(scores, wrong, 0.2, 0.1, own) is not None
            broken[name].append([promised, recall_threshold(scores, 0.8, 0.1, own) > 0.2])
    assert np.mean(broken["grouped"], 0).max() <= 0.1 < np.mean(broken["singly"], 0).min()
    assert error_threshold(scores, np.zeros(320, bool), 0.2, 0.1, groups) == 0


def test_one_confident_mistake_does_not_end_the_search_and_many_do():
    scores = np.linspace(9, 1, 800)
    assert error_threshold(scores, np.arange(800) == 0, 0.05, 0.1) == 0
    assert error_threshold(scores, np.arange(800) % 10 == 0, 0.05, 0.1) is None


def test_equal_scores_are_never_told_apart():
    scores, wrong = np.repeat([3.0, 1.0], [100, 200]), np.arange(300) >= 200
    assert error_threshold(scores, wrong, 0.05, 0.1) == 2


def test_the_temperature_undoes_a_known_sharpening():
    generator = np.random.default_rng(0)
    logits = 2 * generator.normal(size=(4000, 3))
    labels = (logits + generator.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.07)
    assert fit_temperature(np.tile([4.0, 0.0], (98, 1)), np.zeros(98, int)) == pytest.approx(4 / math.log(99), rel=1e-3)
