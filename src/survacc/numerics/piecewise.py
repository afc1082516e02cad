"""Least squares and evaluation for splines, in time linear in the number of points.

Between two knots a spline is a polynomial in u, which runs from 0 at the left knot to 1 at the
right. A basis is an array of those polynomials' coefficients, by interval, power and function.
"""

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import kernel

_POWER_OF_PRODUCT = np.add.outer(np.arange(4), np.arange(4))


def quantile_knots(x: Floats, probabilities: Floats) -> Floats:
    """Quantiles of `x`, which ascends, at `probabilities` that run from 0 to 1."""
    position = probabilities * (x.size - 1)
    below = np.minimum(position.astype(np.intp), x.size - 2)
    knots: Floats = x[below] + (position - below) * (x[below + 1] - x[below])
    knots[-1] = x[-1]
    return knots


def least_squares(
    knots: Floats, basis: Floats, x: Floats, y: Floats, weight: Floats
) -> tuple[Floats, Floats]:
    """A square R and a z such that Σ weight (y - spline(x))² = |z - R b|² + a constant.

    Here b holds the coefficients of a cubic basis, whose functions are of like size. It need not
    be of full rank at `x`.
    """
    moments = np.empty((knots.size - 1, 11))
    add_moments(knots, x, y, weight, moments)
    stacked = basis.reshape(-1, basis.shape[2])
    gram = stacked.T @ (moments[:, _POWER_OF_PRODUCT] @ basis).reshape(stacked.shape)
    eigenvalues, directions = np.linalg.eigh(gram)
    seen = eigenvalues > 1e-14 * eigenvalues[-1]
    root = np.sqrt(np.where(seen, eigenvalues, 1))
    projected = directions.T @ (stacked.T @ moments[:, 7:].ravel())
    return (seen * root)[:, None] * directions.T, seen * projected / root


def derivative(knots: Floats, polynomials: Floats) -> Floats:
    """The polynomials of a spline's derivative by x."""
    return polynomials[:, 1:] * np.arange(1, polynomials.shape[1]) / np.diff(knots)[:, None]


def evaluate(knots: Floats, polynomials: Floats, x: Floats) -> Floats:
    """A spline at `x`, fastest when that is in order. Beyond an end it keeps its value there."""
    values = np.empty(x.size)
    _evaluate(knots, np.ascontiguousarray(polynomials), x, values)
    return values


@kernel
def add_moments(knots: Floats, x: Floats, y: Floats, weight: Floats, moments: Floats) -> None:
    """Per interval, Σ weight uᵖ for p < 7 and then Σ weight y uᵖ for p < 4. `x` ascends."""
    point = 0
    for interval in range(knots.size - 1):
        left, right = knots[interval], knots[interval + 1]
        # Scalars stay in registers, where sums in an array would wait for each other's stores.
        w0 = w1 = w2 = w3 = w4 = w5 = w6 = y0 = y1 = y2 = y3 = 0.0
        while point < x.size and x[point] <= right:
            u, value = (x[point] - left) / (right - left), y[point]
            t0, t1, square = weight[point], weight[point] * u, u * u
            t2, t3 = t0 * square, t1 * square
            w0, w1, w2, w3 = w0 + t0, w1 + t1, w2 + t2, w3 + t3
            w4, w5, w6 = w4 + t3 * u, w5 + t3 * square, w6 + t3 * u * square
            y0, y1, y2, y3 = y0 + t0 * value, y1 + t1 * value, y2 + t2 * value, y3 + t3 * value
            point += 1
        for column, total in enumerate((w0, w1, w2, w3, w4, w5, w6, y0, y1, y2, y3)):
            moments[interval, column] = total


@kernel
def _evaluate(knots: Floats, polynomials: Floats, x: Floats, values: Floats) -> None:
    interval = 0
    for point in range(x.size):
        while interval < knots.size - 2 and x[point] > knots[interval + 1]:
            interval += 1
        while interval > 0 and x[point] <= knots[interval]:
            interval -= 1
        u = (x[point] - knots[interval]) / (knots[interval + 1] - knots[interval])
        u = min(max(u, 0.0), 1.0)
        value = 0.0
        for power in range(polynomials.shape[1] - 1, -1, -1):
            value = value * u + polynomials[interval, power]
        values[point] = value
