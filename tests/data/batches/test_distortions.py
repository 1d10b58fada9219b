import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from dhd import DhdError
from dhd.data.batches.augment import KINDS, ImageViews, parse_kinds
from dhd.data.batches.distortions import Severity, distort, random_colours, random_warps

CPU = torch.device("cpu")
SEVERE = Severity(0.9, 0.9, 0.9)


def noise(count, height, width):
    return torch.randint(256, (count, height, width, 3), dtype=torch.uint8)


def distort_in_torch(images, warps, colours):
    pixels = images.permute(0, 3, 1, 2).double()
    _, _, height, width = pixels.shape
    grid = functional.affine_grid(torch.tensor(warps).double(), pixels.shape, align_corners=False)
    pixels = functional.grid_sample(pixels, grid, padding_mode="border", align_corners=False)
    lights, folds, boxes = (torch.tensor(part).double() for part in colours)
    lights = lights.flatten(3).permute(0, 3, 1, 2)
    lights = functional.interpolate(lights, (height, width), mode="bilinear", align_corners=True)
    folds, boxes = folds[..., None, None], boxes[..., None, None]
    pixels = folds - ((pixels * lights[:, :3] + lights[:, 3:]).clamp(0, 255) - folds).abs()
    y, x = (torch.arange(height)[:, None] + 0.5) / height, (torch.arange(width) + 0.5) / width
    inside = (boxes[:, 0] < y) & (y < boxes[:, 1]) & (boxes[:, 2] < x) & (x < boxes[:, 3])
    return torch.where(inside[:, None], boxes[:, 4:], pixels)


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(1, 9), st.integers(1, 40), st.integers(1, 40), st.integers(0, 1000))
def test_the_kernel_matches_torch_in_float64(count, height, width, seed):
    torch.manual_seed(seed)
    images = noise(count, height, width)
    warps, colours = random_warps(images, KINDS, 1.0), random_colours(count, KINDS, SEVERE)
    expected = distort_in_torch(images, warps, colours)
    torch.testing.assert_close(distort(images, warps, colours).double(), expected, atol=0.02, rtol=0)


def test_wild_warps_stay_inside_the_image_and_wrong_shapes_are_refused():
    images = torch.full((3, 5, 4, 3), 7, dtype=torch.uint8)
    wild = np.array([np.nan, np.inf, -1e30], np.float32)[:, None, None] * np.ones((3, 2, 3))
    assert (distort(images, wild) == 7).all()
    with pytest.raises(ValueError, match="warps has the wrong shape"):
        distort(images, wild[:2])
    assert distort(images[:0], wild[:0], random_colours(0, KINDS, SEVERE)).shape == (0, 3, 5, 4)


def views_of(kinds):
    torch.manual_seed(0)
    images = noise(64, 10, 12)
    views = ImageViews(kinds, CPU)
    return views.plain(images), views.strong(images)


def alike(first, second):
    return (first - second).abs().flatten(1).amax(1) < 0.01


def test_with_no_kind_nothing_changes():
    assert alike(*views_of(())).all()


@pytest.mark.parametrize(("kind", "change"), [("flip", lambda x: x.flip(3)), ("invert", lambda x: 255 - x)])
def test_a_kind_alone_makes_its_own_change_to_some_images(kind, change):
    plain, strong = views_of((kind,))
    kept, changed = alike(plain, strong), alike(change(plain), strong)
    assert (kept ^ changed).all()
    assert 16 < kept.sum() < 48


def test_without_colour_a_colour_stays_itself():
    red = torch.tensor([200, 30, 30], dtype=torch.uint8).expand(32, 9, 9, 3)
    views = ImageViews(("affine", "flip"), CPU)
    assert alike(views.strong(red), views.plain(red)).all()


def test_kinds_are_read_as_people_type_them():
    assert parse_kinds(" Color, affine,") == ("affine", "colour")
    assert parse_kinds("none") == parse_kinds([]) == ()
    with pytest.raises(DhdError, match="Did you mean 'invert'"):
        parse_kinds("invret")
    with pytest.raises(DhdError, match="none alone"):
        parse_kinds("none,flip")
