import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torchvision.transforms import v2

from dhd.data import open_images
from dhd.data.batches import samples
from dhd.data.batches.preprocessing import Preprocessing
from dhd.data.batches.samples import BalancedIndices, FittedImages, ShuffledIndices

quick = settings(derandomize=True, deadline=None, max_examples=30, database=None)


@quick
@given(st.integers(1, 30), st.integers(1, 50))
def test_every_sample_comes_once_before_any_comes_twice(count, size):
    order = ShuffledIndices(count)
    drawn = torch.cat([order.draw(size) for _ in range(count)])
    assert torch.equal(drawn.view(size, count).sort().values, torch.arange(count).expand(size, count))


def test_a_rare_class_is_drawn_as_often_as_a_common_one():
    labels = torch.tensor([3] * 98 + [0] * 2)
    order = BalancedIndices(labels)
    drawn = torch.cat([order.draw(10) for _ in range(20)])
    assert labels[drawn].bincount().tolist() == [100, 0, 0, 100]
    assert {98, 99} <= set(drawn.tolist())


def test_images_past_the_kept_bytes_are_decoded_again(monkeypatch):
    monkeypatch.setattr(samples, "_KEPT_BYTES", 2 * 5 * 6 * 3)
    images = np.random.default_rng(0).integers(256, size=(7, 5, 6, 3), dtype=np.uint8)
    fitted, indices = FittedImages(open_images(images), Preprocessing((5, 6))), torch.tensor([6, 1, 6, 3, 1, 0])
    for _ in range(2):
        assert np.array_equal(fitted[indices], images[indices])


@quick
@given(st.integers(3, 60), st.integers(3, 60))
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_resize_and_crop_are_torchvisions(mode, height, width):
    images = torch.randint(256, (2, height, width, 3), dtype=torch.uint8)
    theirs = v2.Compose([v2.Resize(20, v2.InterpolationMode(mode)), v2.CenterCrop((17, 14))])
    expected = theirs(images.permute(0, 3, 1, 2).float()).clamp(0, 255)
    torch.testing.assert_close(Preprocessing(20, (17, 14), mode).resize(images), expected)
