"""One odd value does not decide a series' level and scale, and real spikes still count."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from skts.series.statistics import robust_moments


def of(values):
    return np.ravel(robust_moments(values[:, None], np.array([0, len(values)])))


@given(st.integers(12, 2000), st.sampled_from([-9999, 9999, 1e30]), st.integers(0, 9))
def test_a_sentinel_is_left_out(rows, sentinel, seed):
    values = np.random.default_rng(seed).normal(100, 5, rows)
    assert_allclose(of(np.insert(values, seed, sentinel)), [values.mean(), values.std()])


@pytest.mark.parametrize("every", [7, 50])
def test_recurring_spikes_and_rare_sales_count(every):
    spikes = 500.0 * (np.arange(700) % every == 0)
    for values in (spikes + np.random.default_rng(0).normal(size=700), np.eye(700)[3]):
        assert_allclose(of(values), [values.mean(), values.std()])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_constant_up_to_rounding_has_no_deviation(dtype):
    units = np.random.default_rng(0).uniform(50, 150, 500).astype(dtype)
    assert of((units * dtype(1.99) / units).astype(np.float64))[1] == 0
    assert of(1e9 + np.arange(500.0) % 2)[1] == 0.5
