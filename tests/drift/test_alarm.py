from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import betabinom

from dhd.drift import limits
from dhd.drift.alarm import Watched, judge
from dhd.drift.domains import Signs
from dhd.drift.looks import Clues
from dhd.drift.pixel_statistics import pixel_statistics
from dhd.drift.reference import Reference
from dhd.drift.tally import measure_domain
from tests.drift.test_domains import CLASSES, draw


def verdict(known, signs, drift=None, **options):
    drift = known.drift(signs).numpy() if drift is None else drift
    clues = Clues(signs.pixels.numpy(), known.standardised(signs).numpy())
    watched = Watched(range(len(drift)), "abcd", drift, signs.predicted.numpy(), clues)
    return judge(watched, Reference.parse({"domains": known.for_the_alarm()}, CLASSES), **options)


def joined(*parts):
    return Signs(*map(torch.cat, zip(*parts, strict=True)))


def photos(count, seed, spoil=lambda images: images, unknown=False):
    """Blotches in many lights and tints, whose embeddings do not notice how they are spoilt."""
    random = np.random.default_rng(seed)
    blotches = sum(
        gaussian_filter(random.normal(0, 40 * size, (count, 1, 24, 24)), (0, 0, size, size)) for size in (1, 3)
    )
    images = (blotches * random.uniform(0.7, 1.3, (count, 1, 1, 1)) + 120) * random.uniform(0.7, 1.3, (count, 1, 1, 1))
    images = spoil(images * random.uniform(0.95, 1.05, (count, 3, 1, 1))).clip(0, 255)
    signs = draw(count, seed)._replace(pixels=pixel_statistics(torch.from_numpy(images).float()))
    return signs._replace(embeddings=signs.embeddings.flip(1)) if unknown else signs


@pytest.fixture(scope="module")
def known():
    return measure_domain(CLASSES, photos(260, 0))


@pytest.mark.parametrize("shares", [(1, 1, 1, 1), (0, 0, 0, 1), (8, 1, 1, 0)])
def test_familiar_sets_raise_the_alarm_no_more_often_than_asked_whatever_their_class_shares(shares):
    pairs = [(measure_domain(CLASSES, draw(260, seed)), draw(100, 1000 + seed, shares)) for seed in range(30)]
    assert sum(verdict(*pair).drifted for pair in pairs) <= 1
    assert np.mean([verdict(*pair, false_alarms=0.3).drifted for pair in pairs]) <= 0.3


def test_a_higher_rate_of_false_alarms_lowers_both_limits(known):
    strict, loose = (verdict(known, photos(100, 1), false_alarms=rate) for rate in (0.001, 0.2))
    assert loose.threshold < strict.threshold
    assert loose.unfamiliar_threshold < strict.unfamiliar_threshold


def test_a_few_unknown_objects_raise_the_alarm_though_the_mean_is_familiar(known):
    result = verdict(known, joined(photos(80, 1), photos(20, 2, unknown=True)))
    assert result.score < result.threshold
    assert (result.drifted, result.causes) == (True, ["unknown objects"])
    assert result.unfamiliar_share == pytest.approx(0.24, abs=0.05)


SPOILERS = {
    "blurrier": lambda images: gaussian_filter(images, (0, 0, 2, 2)),
    "darker": lambda images: images * 0.4,
    "brighter": lambda images: images + 70,
    "noisier": lambda images: images + np.random.default_rng(0).normal(0, 15, images.shape),
    "another colour": lambda images: images * np.reshape([1.2, 1, 0.8], (3, 1, 1)),
}


@pytest.mark.parametrize("spoilt", [100, 30])
@pytest.mark.parametrize("cause", SPOILERS)
def test_a_fault_of_one_camera_or_of_all_is_named_first(known, cause, spoilt):
    result = verdict(known, joined(photos(spoilt, 2, SPOILERS[cause]), photos(101 - spoilt, 1)))
    assert (result.drifted, result.causes[0]) == (True, cause)


def test_other_class_shares_are_named_and_are_no_drift(known):
    signs = photos(400, 1)
    result = verdict(known, signs.rows(signs.predicted == 2))
    assert (result.drifted, result.causes) == (False, ["other class shares"])
    assert result.class_shares == {"a": 0, "b": 0, "c": 1, "d": 0}
    assert verdict(known, signs).causes == []


@pytest.mark.parametrize("images", [1, 20, 100, 5000])
def test_the_tails_limit_is_a_quantile_of_the_beta_binomial(images):
    # With its two images of prior, the class has 10 unfamiliar ones in 200, and a hundredth more is tolerated.
    limit = limits.tail_limit(np.array([images]), np.array([[198, 99, 9.9]]), 0.003)
    assert limit * images == pytest.approx(betabinom.ppf(0.997, images, 12.5, 188.5))


def test_the_least_familiar_come_first_and_ties_keep_their_order(known):
    result = verdict(known, draw(4, 0), drift=np.array([0.25, 0.75, 1.0, 0.75]), top=3)
    assert list(result.least_familiar.items()) == [(2, 1.0), (1, 0.75), (3, 0.75)]
    assert (result.score, result.n) == (0.6875, 4)


def test_a_domain_without_figures_by_class_is_judged_as_one_of_equal_classes(known):
    empty = replace(known, class_drift=0 * known.class_drift)
    signs = photos(400, 1)
    familiar, strange = verdict(empty, signs.rows(signs.predicted == 2)), verdict(empty, photos(50, 2, unknown=True))
    assert (familiar.drifted, familiar.causes, strange.drifted) == (False, [], True)


def test_a_reference_for_other_classes_is_refused(known):
    with pytest.raises(ValueError, match="shape"):
        Reference.parse({"domains": known.for_the_alarm()}, CLASSES + 1)
