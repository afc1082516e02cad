"""Least squares for splines, in time linear in the number of points.

Between two knots a spline is a polynomial in u, which runs from 0 at the left knot to 1 at the
right. A basis is an array of those polynomials' coefficients, by interval, power and function.
"""

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import inner, kernel, span


@inner
def to_polynomial(knots: Floats, work: Floats) -> None:
    """A cubic spline's polynomial between `knots[3]` and `knots[4]`, by de Boor's recursion.

    `work[:, 0]` holds the four B-spline coefficients that bear on it. `work[3]` gets the result.
    """
    for k in range(4):
        work[k, 1] = work[k, 2] = work[k, 3] = 0.0
    for degree in range(1, 4):
        for k in range(3, degree - 1, -1):
            reach = knots[k + 4 - degree] - knots[k]
            offset, slope = (knots[3] - knots[k]) / reach, (knots[4] - knots[3]) / reach
            below = 0.0
            for power in range(degree + 1):
                step = work[k, power] - work[k - 1, power]
                work[k, power], below = work[k - 1, power] + offset * step + slope * below, step


@kernel
def normal_equations(knots: Floats, basis: Floats, x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """X'X and X'y, with X a cubic basis at ascending `x`."""
    size, moments = basis.shape[2], np.empty((len(basis), 11))
    add_moments(knots, x, y, np.ones(len(x)), moments)
    gram, with_y, weighed = np.zeros((size, size)), np.zeros(size), np.empty(size)
    for interval in range(len(basis)):
        own, m = basis[interval], moments[interval]
        for p in range(4):
            for b in span(0, size):
                low = m[p] * own[0, b] + m[p + 1] * own[1, b] + m[p + 2] * own[2, b]
                weighed[b] = low + m[p + 3] * own[3, b]
                with_y[b] += own[p, b] * m[7 + p]
            for a in span(0, size):
                for b in span(0, size):
                    gram[a, b] += own[p, a] * weighed[b]
    return gram, with_y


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
