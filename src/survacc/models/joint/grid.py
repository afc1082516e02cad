"""Where one subject's quadrature nodes go: the centre, the axes and the spacing.

The integrand is exp(-|u|^2 / 2 - sum_k h_k), with h_k = exp(a_k + c_k . u) at time node k.
"""

from math import atan2, cos, exp, log, pi, sin, sqrt

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import inner, kernel

MAX_HERMITE_NODES = 41
_MIN_STEP = 0.004  # resolves a log hazard whose standard deviation is about 200
_MAX_EXPONENT = 600.0
_MAX_NEWTON_STEPS = 10_000  # a jump for one node may raise another's log hazard by thousands


@kernel
def log_integrand(a: Floats, c: Floats, u: Floats, h: Floats) -> float:
    """-|u|^2 / 2 - sum_k h_k, leaving h_k = exp(a_k + c_k . u) in `h`."""
    total = 0.0
    for k in range(len(h)):
        exponent = a[k]
        for d in range(len(c)):
            exponent += c[d, k] * u[d]
        h[k] = exp(min(exponent, _MAX_EXPONENT))
        total += h[k]
    for d in range(len(c)):
        total += u[d] ** 2 / 2
    return -total


@kernel
def product(c: Floats, i: int, j: int, weight: Floats) -> float:
    """sum_k weight_k c_ik c_jk."""
    total = 0.0
    for k in range(len(weight)):
        total += weight[k] * c[i, k] * c[j, k]
    return total


@kernel
def find_mode(a: Floats, c: Floats, h: Floats) -> tuple[Floats, float]:
    """The mode and the log integrand there, which is concave. Leaves the hazards there in `h`."""
    q = len(c)
    mode, trial, system = np.zeros(q), np.empty(q), np.empty((q, q + 1))
    # Newton lowers a huge log hazard by only 1 a step, so first jump to about where the mode
    # would be if each node were alone.
    for k in range(len(h) - 1, -1, -1):
        exponent, variance = a[k], 0.0
        for d in range(q):
            exponent += c[d, k] * mode[d]
            variance += c[d, k] ** 2
        if exponent > 1 and exponent > log(1 + exponent / variance):
            for d in range(q):
                mode[d] -= c[d, k] * (exponent - log(1 + exponent / variance)) / variance
    peak = log_integrand(a, c, mode, h)
    for _ in range(_MAX_NEWTON_STEPS):
        # Under a huge hazard, round-off would lose the identity and leave a singular system.
        ridge = 1 - 1e-9 * peak
        for i in range(q):
            system[i, q] = -mode[i]
            for k in range(len(h)):
                system[i, q] -= h[k] * c[i, k]
            for j in range(i + 1):
                system[i, j] = system[j, i] = product(c, i, j, h)
            system[i, i] += ridge
        gain = 0.0
        for i in range(q):
            gain += system[i, q] ** 2 / system[i, i]
            for row in range(q):
                if row != i:
                    factor = system[row, i] / system[i, i]
                    for j in range(i, q + 1):
                        system[row, j] -= factor * system[i, j]
        if not gain > 1e-3:
            break
        length = 1.0
        for _ in range(30):
            for d in range(q):
                trial[d] = mode[d] + length * system[d, q] / system[d, d]
            value = log_integrand(a, c, trial, h)
            if value >= peak:
                break
            length /= 2
        peak, mode, trial = value, trial, mode
    return mode, peak


@kernel
def turn_axes(c: Floats, mode: Floats, axes: Floats, h: Floats) -> Floats:
    """Turn `c`, `mode` and `axes` to the principal axes of sum_k importance_k c_k c_k', largest
    first, by Jacobi rotations. Gives the importances.

    A node's importance is the peak of min(h_k, 1) times the normal density: a hazard that is tiny
    at the mode still matters if it grows large nearby.
    """
    q, importance = len(c), np.empty(len(h))
    for k in range(len(h)):
        variance = 0.0
        for d in range(q):
            variance += c[d, k] ** 2
        height = log(h[k] + 1e-300)
        if height + variance < 0:
            importance[k] = exp(height + variance / 2)
        else:
            importance[k] = exp(-(height**2) / (2 * variance)) if height < 0 else h[k]
    for _ in range(2):
        for i in range(q):
            for j in range(i + 1, q):
                gap = product(c, i, i, importance) - product(c, j, j, importance)
                angle = atan2(2 * product(c, i, j, importance), gap) / 2
                for rows in (c, axes, mode.reshape(q, 1)):
                    _rotate(rows, i, j, cos(angle), sin(angle))
    return importance


@inner
def _rotate(rows: Floats, i: int, j: int, along: float, across: float) -> None:
    for k in range(rows.shape[1]):
        one, other = rows[i, k], rows[j, k]
        rows[i, k], rows[j, k] = along * one + across * other, along * other - across * one


@kernel
def hermite_count(slopes: Floats, scale: float, term: Floats, depth: float) -> int:
    """The fewest nodes n for an axis: they integrate exp(s x) with error s^2n n! / (2n)!.

    Powers of the hazard enter the integrand too, so s is taken well above the slope of log h_k.
    `term` starts as the nodes' importances.
    """
    for n in range(1, MAX_HERMITE_NODES):
        error = 0.0
        for k in range(len(term)):
            term[k] *= (1.7 * scale * slopes[k]) ** 2 / (4 * n - 2)
            error += term[k]
        # Two nodes at least, or the variance along this axis would be lost.
        if n > 1 and error < exp(-depth):
            return n
    return MAX_HERMITE_NODES


@kernel
def trapezoid_step(c: Floats, h: Floats, depth: float) -> float:
    """The error is exp(-2 pi y / step) times the integrand's growth at a distance y from the real
    line. The normal density grows as exp(y^2 / 2), and survival without bound at y = pi / (2 c)."""
    curvature, steepest = 1 + product(c, 0, 0, h), 0.0
    for slope in c[0]:
        steepest = max(steepest, abs(slope))
    y = min(sqrt(2 * depth / curvature), pi / (2 * steepest))
    return max(2 * pi * y / (depth + curvature * y**2 / 2), _MIN_STEP)
