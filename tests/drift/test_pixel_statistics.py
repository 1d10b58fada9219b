import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dhd.drift.pixel_statistics import pixel_statistics


def by_hand(image):
    red, green, blue = image
    grey = image.mean(0)
    border = np.r_[grey[0], grey[-1], grey[:, 0], grey[:, -1]]
    down, across = np.diff(grey, axis=0, prepend=grey[:1]), np.diff(grey, axis=1, prepend=grey[:, :1])
    levels = np.array([red.mean(), green.mean(), blue.mean(), grey.min(), grey.max(), border.mean()])
    sizes = [np.abs(change).mean() for change in (down, across, red - green, blue - green)]
    squares = [np.square(down).mean(), np.square(across).mean(), grey.var(), border.var()]
    return np.r_[np.log((levels + 4) / (259 - levels)), np.log1p(sizes), np.log1p(squares) / 2]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(np.uint8, st.tuples(st.integers(1, 3), st.just(3), st.integers(1, 5), st.integers(1, 5))))
def test_a_look_is_its_formula_for_any_shape_and_for_blank_images(images):
    expected = [by_hand(image.astype(float)) for image in images]
    np.testing.assert_allclose(pixel_statistics(torch.from_numpy(images).float()), expected, atol=1e-4, equal_nan=False)
