import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import kstest

from dhd.drift.domains import Signs
from dhd.drift.reference import PIXEL_STATISTICS
from dhd.drift.tally import DomainTally, measure_domain

CLASSES, WIDTH = 4, 16


def draw(count, seed, shares=(1, 1, 1, 1), pixel=0.0, embedding=0.0):
    """Classes that differ in both signals, moved by `pixel` and `embedding`."""
    generator = torch.Generator().manual_seed(seed)
    classes = torch.multinomial(torch.tensor(shares).float(), count, replacement=True, generator=generator)
    noise = torch.randn(count, PIXEL_STATISTICS + WIDTH + 1, generator=generator) * (1 + classes[:, None] / 2)
    pixels, embeddings = noise[:, :PIXEL_STATISTICS], noise[:, PIXEL_STATISTICS:-1]
    return Signs(pixels + 3 * classes[:, None] + pixel, 8 * torch.eye(WIDTH)[classes] + embeddings + embedding, classes)


@pytest.fixture(scope="module")
def source():
    return measure_domain(CLASSES, draw(2000, 0), draw(2000, 1))


def test_drift_is_the_share_of_familiar_images_that_look_more_familiar(source):
    def score(signs):
        pixels, embedding = source.standardised(signs)[:, 0].T
        return embedding.logaddexp((1.5 * pixels - 2).clamp(max=2.5))

    familiar, new = score(draw(5000, 2)), score(draw(50, 3, pixel=0.5))
    expected = (familiar < new[:, None]).float().mean(1)
    torch.testing.assert_close(source.drift(draw(50, 3, pixel=0.5)), expected, atol=0.03, rtol=0)


@pytest.mark.parametrize("moved", [True, False])
def test_familiar_images_drift_is_uniform_whichever_signals_are_left(source, moved):
    known = source.by_pixels_alone() if moved else source
    assert kstest(known.drift(draw(5000, 2)), "uniform").statistic < 0.04


@pytest.mark.parametrize(("shift", "seen"), [({"pixel": 4}, [1, 1]), ({"embedding": -30}, [1, 0])])
def test_each_signal_is_enough_alone_until_training_makes_it_stale(source, shift, seen):
    stages = source, source.by_pixels_alone()
    means = [float(known.drift(draw(500, 2, **shift)).mean()) for known in stages]
    assert means == pytest.approx([0.5 + one / 2 for one in seen], abs=0.05)


@pytest.mark.parametrize("only", range(CLASSES))
def test_the_pixels_of_no_class_look_strange_even_if_it_was_rare(only):
    rare = [0.06 if index == only else 1 for index in range(CLASSES)]
    known = measure_domain(CLASSES, draw(2000, 0, rare), draw(2000, 1, rare)).by_pixels_alone()
    assert known.drift(draw(1000, 2, torch.eye(CLASSES)[only].tolist())).mean() == pytest.approx(0.5, abs=0.15)


def test_a_second_domain_is_familiar_beside_the_first_and_a_third_is_not(source):
    both = source.joined(measure_domain(CLASSES, draw(3000, 4, pixel=6)))
    means = [float(both.drift(draw(500, 2, pixel=pixel)).mean()) for pixel in (0, 6, -6)]
    assert means == pytest.approx([0.5, 0.5, 1], abs=0.05)


def test_images_beyond_every_familiar_one_are_still_in_order(source):
    signs = draw(20, 2, pixel=9)
    away = [
        signs._replace(embeddings=signs.embeddings - step * (torch.arange(WIDTH) < CLASSES)) for step in (10, 15, 20)
    ]
    drifts = torch.stack([*map(source.drift, away)])
    assert drifts.min() > 0.995
    assert (drifts.diff(dim=0) > 0).all()
    assert drifts.max() < 1


def test_stricter_moves_the_signals_in_use_by_that_many_deviations(source):
    known, signs = source.joined(source.by_pixels_alone()), draw(10, 2)
    change = known.stricter(torch.tensor([[1.0, 2.0], [3.0, 4.0]])).standardised(signs) - known.standardised(signs)
    torch.testing.assert_close(change, torch.tensor([[1.0, 2.0], [3.0, 0.0]]).expand(10, 2, 2))


def test_cross_fitting_lets_every_image_calibrate_and_keeps_near_copies_from_vouching_for_each_other():
    def noise(count, seed):
        return draw(count, seed)._replace(embeddings=torch.randn(count, 256, generator=torch.manual_seed(seed)))

    originals = torch.arange(200).repeat_interleave(2)
    known = measure_domain(CLASSES, noise(200, 0).rows(originals), groups=originals)
    assert known.calibration_images == 400
    assert known.drift(noise(1000, 1)).mean() == pytest.approx(0.5, abs=0.1)
    assert measure_domain(CLASSES, noise(200, 0).rows(originals)).drift(noise(1000, 1)).mean() > 0.65


def test_sums_over_batches_give_the_domain_that_one_pass_does():
    tally, placed, held = DomainTally(CLASSES, WIDTH), draw(300, 0), draw(100, 1)
    for start in range(0, 300, 64):
        tally.place(placed.rows(slice(start, start + 64)))
    tally.calibrate(tally.distances(held), held.predicted)
    torch.testing.assert_close(tally.domain().tensors(), measure_domain(CLASSES, placed, held).tensors())


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(2, 12), st.sampled_from([0.0, 1e-6, 1.0, 1e4]), st.booleans())
def test_drift_stays_from_0_to_1_for_tiny_flat_and_one_class_domains(count, scale, one_class):
    pixels, embeddings, classes = draw(count, 0, (1, 0, 0, 0) if one_class else (1, 1, 1, 1))
    signs = Signs(pixels * min(scale, 1), embeddings * scale, classes)
    known = measure_domain(CLASSES, signs)
    drifts = torch.cat([known.drift(signs), known.drift(draw(20, 1))])
    assert ((drifts >= 0) & (drifts <= 1)).all()
