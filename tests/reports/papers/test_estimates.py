import math

import numpy as np
import pytest
from scipy import stats

from clusterlab.reports.papers.estimates import (
    Estimate,
    MissingRunsError,
    estimate_mean,
    estimate_observations,
    estimate_ratio,
)


@pytest.mark.parametrize("n_repeats", [2, 3, 5])
def test_interval_matches_scipy(n_repeats):
    values = np.random.default_rng(n_repeats).normal(size=n_repeats)
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert estimate_observations(values.tolist()) == pytest.approx((values.mean(), *expected))


def test_single_and_missing_observations():
    assert estimate_observations([2.0, math.nan]) == (2, -math.inf, math.inf)
    with pytest.raises(MissingRunsError):
        estimate_observations([math.nan])


def test_sizes_are_not_independent_observations():
    samples = {(10, 0): 1, (20, 0): 3, (10, 1): 3, (20, 1): 5, (30, 0): 100}
    assert estimate_mean(samples) == estimate_observations([2, 4])


def test_ratio_is_symmetric():
    ratios = {(10, repeat): value for repeat, value in enumerate([1.5, 2, 4])}
    estimate, inverse = (
        estimate_ratio(ratios),
        estimate_ratio({k: 1 / v for k, v in ratios.items()}),
    )
    assert (estimate.mean, estimate.low) == pytest.approx((1 / inverse.mean, 1 / inverse.high))


@pytest.mark.parametrize(
    ("bounds", "expected"), [((0, 4), True), ((0, 2), None), ((3, 9), False), ((-5, 0), False)]
)
def test_is_within(bounds, expected):
    assert Estimate(2, 1, 3).is_within(*bounds) is expected
