import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dhd_export.rounding import balanced_round


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(shape=st.tuples(st.integers(1, 4), st.integers(1, 40), st.sampled_from([1, 9, 49])))
def test_the_errors_cancel_over_each_kernel_and_each_filter(shape):
    steps = np.random.default_rng(shape).uniform(-63, 63, shape)
    rounded = balanced_round(steps, 64)
    errors = steps - rounded
    assert (rounded == rounded.astype(int)).all()
    assert np.abs(errors).max() < 1
    assert np.abs(errors.sum(2)).max() < 1
    assert np.abs(errors.sum((1, 2))).max() <= 0.5


def test_the_weights_nearest_a_half_move_and_none_passes_the_limit():
    assert balanced_round(np.array([[[1.4, 2.45, -2.8, 0.0]]]), 64).tolist() == [[[1, 3, -3, 0]]]
    assert balanced_round(np.array([[[64.45, 0.4]]]), 64).tolist() == [[[64, 0]]]
