import numpy as np
import pytest
from numpy.testing import assert_allclose

from survacc.numerics.linear_algebra import cross_products, invert


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (3, 700), (3, 200_000), (25, 30_000)])
def test_cross_products(shape):
    rng = np.random.default_rng(0)
    x, weight = rng.random(shape), rng.random(shape[1])
    assert_allclose(cross_products(x, weight), np.einsum("ji,ki,i->jk", x, x, weight), rtol=1e-11)


def test_invert_in_any_units_or_name_the_collinear_row():
    x, units = np.random.default_rng(0).normal(size=(4, 9)), np.array([1, 1e-60, 1e60, 1])
    matrix = x @ x.T * np.outer(units, units)
    assert invert(matrix, np.zeros(4)) == -1
    assert_allclose(matrix * np.outer(units, units), np.linalg.inv(x @ x.T))
    x[2] = 2 * x[0] - x[1]
    matrix = x @ x.T
    assert invert(matrix, np.full(4, 1e-9)) == 2
    assert_allclose(matrix[:2, 2], [2, -1])
