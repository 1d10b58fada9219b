import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from scipy.stats import chi2, multinomial

from dhd.scores.paired import paired_interval

CRITICAL = chi2.ppf(0.95, 1)


def pearson(fixed, broken, n, difference):
    """The score statistic is Pearson's, against the likeliest shares with that difference. Those are searched for."""
    counts = np.array([fixed, broken, n - fixed - broken])

    def expected(share):
        return n * np.array([share + difference, share, 1 - 2 * share - difference])

    bounds = max(0, -difference), (1 - difference) / 2
    best = minimize_scalar(lambda share: -xlogy(counts, expected(share)).sum(), bounds=bounds, options={"xatol": 1e-12})
    return ((counts - expected(best.x)) ** 2 / expected(best.x)).sum()


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.integers(0, 60), st.integers(0, 60), st.integers(1, 500))
@example(0, 0, 100)
def test_the_ends_are_where_a_chi_squared_test_begins_to_refuse(fixed, broken, alike):
    n = fixed + broken + alike
    low, high = paired_interval(fixed, broken, n)
    assert low < (fixed - broken) / n < high
    assert [pearson(fixed, broken, n, end) for end in (low, high)] == pytest.approx([CRITICAL] * 2, rel=1e-4)
    mcnemar = (fixed - broken) ** 2 / max(1, fixed + broken)
    assert (low > 0 or high < 0) == (mcnemar > CRITICAL)


def test_on_many_images_it_is_the_mean_difference_and_its_standard_error():
    differences = np.repeat([1, -1, 0], [900, 600, 8500])
    expected = differences.mean() + np.array([-1.96, 1.96]) * differences.std() / 100
    assert paired_interval(900, 600, 10_000) == pytest.approx(expected, abs=1e-4)


def test_it_stays_in_range_when_every_image_differs():
    assert paired_interval(5, 0, 5)[1] == 1
    assert paired_interval(0, 1, 1)[0] == -1


@pytest.mark.parametrize("shares", [(0.1, 0.05, 0.85), (0.02, 0.02, 0.96), (0.3, 0.1, 0.6)])
def test_it_covers_the_true_difference_95_times_in_100(shares):
    tables = np.array([(fixed, broken, 50 - fixed - broken) for fixed in range(31) for broken in range(16)])
    low, high = np.transpose([paired_interval(*map(int, table[:2]), 50) for table in tables])
    covered = (low <= shares[0] - shares[1]) & (shares[0] - shares[1] <= high)
    assert 0.94 <= multinomial.pmf(tables, 50, shares) @ covered <= 0.995
