import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.data import open_images
from dhd.data.images.conversion import Conversion
from dhd.data.images.image_set import Joined

SCANS = np.random.default_rng(0).integers(0, 2**16, (12, 5, 6), np.uint16)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 11), max_size=3), min_size=1, max_size=4))
def test_joined_subsets_keep_each_images_name_and_take_a_conversion(parts):
    joined = Joined([open_images(SCANS).subset(part) for part in parts]).converted(Conversion((0, 2**15 - 1)))
    expected = [index for part in parts for index in part]
    assert [joined.name(at) for at in range(len(joined))] == [*map(str, expected)]
    for at, index in enumerate(expected):
        np.testing.assert_array_equal(joined.read(at)[..., 0], (SCANS[index] // 128).clip(0, 255))
