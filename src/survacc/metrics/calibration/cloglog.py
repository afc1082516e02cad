"""Weighted binomial regression with the complementary log-log link, on up to three terms.

The terms are 1, z and s, and risk = 1 - exp(-exp(b0 + b1 z + b2 s)). Each group is fitted alone.
"""

import math

import numpy as np

from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import kernel, span

_MAX_PASSES = 200
# Newton's method squares its error, so a last step this short leaves round-off.
_CONVERGED = 1e-6
# A term is collinear when those before it leave this share of its square, and constant when its
# variance is that of round-off.
_COLLINEAR, _CONSTANT = 1e-11, 1e-18
# A large group starts from the fit to one row in so many, which saves three or four passes.
_THINNING, _THIN_FROM = 23, 20_000


@kernel
def spline_term(bounds: Ints, knots: Floats, x: Floats, z: Floats, s: Floats) -> None:
    """z = x less the middle knot, and s = the restricted cubic spline's term that bends.

    s is 0 up to the first knot and has slope 1 from the last, so equal knots need no care.
    """
    for g in range(len(bounds) - 1):
        low, middle, high = knots[g, 0], knots[g, 1], knots[g, 2]
        centre = ((low - middle) + (high - middle)) / 3
        left = 1 / (3 * (middle - low) * (high - low)) if middle > low else 0.0
        right = 1 / (3 * (high - middle) * (high - low)) if high > middle else 0.0
        for i in span(bounds[g], bounds[g + 1]):
            z[i] = x[i] - middle
            below = left * max(x[i] - low, 0.0) ** 3
            above = z[i] - centre + right * max(high - x[i], 0.0) ** 3
            s[i] = below if z[i] <= 0 else above


@kernel
def count_terms(bounds: Ints, z: Floats, s: Floats, mass: Floats, terms: Ints) -> None:
    """Per group, how many of the terms the rows with mass can tell apart: 0 to 3."""
    inverse = np.empty((3, 3))
    for g in range(len(bounds) - 1):
        a = b = c = d = e = f = 0.0
        for i in span(bounds[g], bounds[g + 1]):
            m, mz, ms = mass[i], mass[i] * z[i], mass[i] * s[i]
            a, b, c, d, e, f = a + m, b + mz, c + ms, d + mz * z[i], e + mz * s[i], f + ms * s[i]
        terms[g] = _invert(a, b, c, d, e, f, 3, inverse)


@kernel
def fit(
    bounds: Ints,
    terms: Ints,
    z: Floats,
    s: Floats,
    mass: Floats,
    is_case: Bools,
    coefficients: Floats,
    inverse: Floats,
    residual: Floats,
) -> None:
    """Per group, the coefficients (NaN if no finite maximum exists) and the inverse information.

    Unless `residual` is empty, also each row's mass times its log likelihood's slope in b0.
    """
    for g in range(len(bounds) - 1):
        start, stop, b = bounds[g], bounds[g + 1], coefficients[g]
        rows = z[start:stop], s[start:stop], mass[start:stop], is_case[start:stop]
        b[:], held = 0.0, b[1]
        b[1] = held
        if stop - start >= _THIN_FROM and not _climb(*rows, _THINNING, terms[g], b, inverse[g]):
            b[:], b[1] = 0.0, held
        is_found = _climb(*rows, 1, terms[g], b, inverse[g])
        if not is_found and stop - start >= _THIN_FROM:
            b[:], b[1] = 0.0, held
            is_found = _climb(*rows, 1, terms[g], b, inverse[g])
        if not is_found:
            b[:] = np.nan
        elif len(residual):
            _sweep(*rows, 1, terms[g], b, inverse[g], np.empty(3), residual[start:stop])


@kernel
def _climb(
    z: Floats,
    s: Floats,
    mass: Floats,
    is_case: Bools,
    stride: int,
    terms: int,
    b: Floats,
    inverse: Floats,
) -> bool:
    """Newton's method with step halving. Under separation the steps never become short."""
    z_reach = s_reach = cases = controls = 0.0
    for i in range(0, len(z), stride):
        if mass[i] > 0:
            z_reach, s_reach = max(z_reach, abs(z[i])), max(s_reach, abs(s[i]))
            cases += mass[i] * is_case[i]
            controls += mass[i] * (1 - is_case[i])
    if cases == 0 or controls == 0:
        return False
    if b[0] == 0:
        b[0] = math.log(math.log1p(cases / controls))
    gradient, step, floor = np.empty(3), np.zeros(3), -np.inf
    for _ in range(_MAX_PASSES):
        value, found = _sweep(z, s, mass, is_case, stride, terms, b, inverse, gradient, step[:0])
        if not value >= floor:
            for j in range(3):
                step[j] /= 2
                b[j] -= step[j]
            continue
        if found < terms:
            return False
        floor = value * (1 + 1e-10)  # round-off hides the last gains
        for j in range(3):
            step[j] = 0.0
            for k in range(3):
                step[j] += inverse[j, k] * gradient[k]
            b[j] += step[j]
        if abs(step[0]) + abs(step[1]) * z_reach + abs(step[2]) * s_reach < _CONVERGED:
            return True
    return False


@kernel
def _sweep(
    z: Floats,
    s: Floats,
    mass: Floats,
    is_case: Bools,
    stride: int,
    terms: int,
    b: Floats,
    inverse: Floats,
    gradient: Floats,
    residual: Floats,
) -> tuple[float, int]:
    """The log likelihood, its gradient and its inverse information; and that matrix's rank."""
    b0, b1, b2 = b[0], b[1], b[2]
    value = g0 = g1 = g2 = h00 = h01 = h02 = h11 = h12 = h22 = 0.0
    for i in range(0, len(z), stride):
        m, slope = mass[i], 0.0
        if m > 0:
            eta = b0 + b1 * z[i] + b2 * s[i]
            hazard = math.exp(min(eta, 700.0))
            if not is_case[i]:
                term, slope, bend = -hazard, -hazard, hazard
            elif hazard < 1e-4:
                # 1 - exp(-hazard) would lose its digits, or underflow.
                term = eta - hazard * (1 / 2 - hazard / 24)
                slope, bend = 1 - hazard * (1 / 2 - hazard / 12), hazard * (1 / 2 - hazard / 6)
            else:
                survival = math.exp(-hazard)
                ratio = hazard / (1 - survival)
                term, slope = math.log(1 - survival), ratio * survival
                bend = slope * (ratio - 1)
            slope, bend = m * slope, m * bend
            value += m * term
            g0, g1, g2 = g0 + slope, g1 + slope * z[i], g2 + slope * s[i]
            bz, bs = bend * z[i], bend * s[i]
            h00, h01, h02 = h00 + bend, h01 + bz, h02 + bs
            h11, h12, h22 = h11 + bz * z[i], h12 + bz * s[i], h22 + bs * s[i]
        if len(residual):
            residual[i] = slope
    gradient[0], gradient[1], gradient[2] = g0, g1, g2
    return value, _invert(h00, h01, h02, h11, h12, h22, terms, inverse)


@kernel
def _invert(
    h00: float, h01: float, h02: float, h11: float, h12: float, h22: float, most: int, out: Floats
) -> int:
    """Invert the leading block of a symmetric matrix, as far as it has full rank; give its size."""
    out[:] = 0.0
    if most < 1 or not h00 > 0:
        return 0
    l10, l20 = h01 / h00, h02 / h00
    d1 = h11 - l10 * h01
    l21 = (h12 - l10 * h02) / d1
    d2 = h22 - l20 * h02 - l21 * l21 * d1
    size = 1
    if most > 1 and d1 > _COLLINEAR * h11 + _CONSTANT * h00:
        size = 3 if most > 2 and d2 > _COLLINEAR * h22 + _CONSTANT * h00 else 2
    # The inverse is the sum of v vᵀ / pivot over the terms made orthogonal.
    pivots, terms = (h00, d1, d2), ((1.0, 0.0, 0.0), (-l10, 1.0, 0.0), (l10 * l21 - l20, -l21, 1.0))
    for t in range(size):
        for j in range(3):
            for k in range(3):
                out[j, k] += terms[t][j] * terms[t][k] / pivots[t]
    return size
