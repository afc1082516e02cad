"""exp and log against numpy's."""

import numpy as np

from survacc.numerics.compiled import kernel
from survacc.numerics.elementary import exp, log


@kernel
def both(x, powers, logs):
    for i in range(len(x)):
        powers[i] = exp(x[i])
        logs[i] = log(powers[i])


def test_they_are_accurate_and_finite():
    x = np.concatenate([np.linspace(-700, 700, 9999), np.linspace(-1, 1, 9999), [-np.inf, 1e9]])
    powers, logs = np.empty((2, len(x)))
    both(x, powers, logs)
    x = x.clip(-700, 700)
    assert (np.abs(powers / np.exp(x) - 1) <= 6e-16 * (1 + np.abs(x))).all()
    np.testing.assert_allclose(logs, np.log(powers), rtol=1e-15)
