"""Weighted quantiles against a full sort."""

import numpy as np
import pytest
import validation_oracle
from hypothesis import given
from hypothesis import strategies as st

from survacc.numerics.quantiles import quantiles

SHARES = np.array([0.05, 0.1, 0.5, 0.51, 0.9])
VALUES = {
    "distinct": lambda rng, n: rng.normal(size=n),
    "tied": lambda rng, n: rng.integers(0, 5, n) / 3,
    "skewed": lambda rng, n: 10 ** rng.uniform(-310, 0, n),
    "equal": lambda rng, n: np.full(n, 0.3),
}


@pytest.mark.parametrize("kind", VALUES)
@given(
    sizes=st.lists(st.sampled_from([0, 1, 2, 10, 20, 100, 5000]), min_size=1, max_size=3),
    weights=st.sampled_from([[1.0], [0.1], [0.0, 1.0, 2.0], [0.0], [0.3, 7.5]]),
    seed=st.integers(0, 2**32),
)
def test_equal_those_of_the_sorted_values(kind, sizes, weights, seed):
    rng, bounds = np.random.default_rng(seed), np.cumsum([0, *sizes])
    values, weight = VALUES[kind](rng, bounds[-1]), rng.choice(weights, bounds[-1])
    found = quantiles(bounds, values, weight, SHARES)
    for row, rows in zip(found, map(slice, bounds, bounds[1:]), strict=True):
        expected = np.full(len(SHARES), np.nan)
        if weight[rows].any():
            expected = validation_oracle.quantiles(values[rows], weight[rows], SHARES)
        np.testing.assert_array_equal(row, expected)
