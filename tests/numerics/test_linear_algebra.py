import numpy as np
import pytest
from numpy.testing import assert_allclose

from survacc.numerics.linear_algebra import cross_products


@pytest.mark.parametrize("shape", [(0, 5), (3, 0), (3, 700), (3, 200_000), (25, 30_000)])
def test_cross_products(shape):
    rng = np.random.default_rng(0)
    x, weight = rng.random(shape), rng.random(shape[1])
    assert_allclose(cross_products(x, weight), np.einsum("ji,ki,i->jk", x, x, weight), rtol=1e-11)
