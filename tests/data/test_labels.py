import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd.data import open_labelled
from dhd.errors import DhdError


def labelled(labels):
    return open_labelled((np.zeros((len(labels), 5, 5), np.uint8), labels))


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 1000), min_size=1), st.sampled_from(["", "grade ", "²"]))
def test_classes_are_in_numeric_order(numbers, prefix):
    data = labelled([f"{prefix}{number}" for number in numbers])
    assert data.classes == [f"{prefix}{number}" for number in sorted(set(numbers))]


def test_indices_match_by_name():
    indices = labelled([0, 2, 0]).indices(["2", "1", "0"])
    np.testing.assert_array_equal(indices, np.array([2, 0, 2], np.int64), strict=True)


def test_unknown_classes_come_with_the_nearest_known_one():
    with pytest.raises(DhdError, match=r"the array .* 'Back Pack' \(nearest: 'back_pack'\)\."):
        labelled(["bike", "Back Pack"]).indices(["bike", "back_pack"])
    with pytest.raises(DhdError, match="and 95 more"):
        labelled(range(100)).indices(["cat", "dog"])
