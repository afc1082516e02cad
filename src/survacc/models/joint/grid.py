"""Where one subject's quadrature nodes go: the centre, the axes and the spacing.

The integrand is exp(-|u|^2 / 2 - sum_k h_k), with h_k = exp(a_k + c_k . u) at `size` time nodes.
The caller lends every work array, so that nothing is allocated per subject.
"""

from math import atan2, cos, exp, log, pi, sin, sqrt

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import kernel

MAX_HERMITE_NODES = 41
_MIN_STEP = 0.004  # resolves a log hazard whose standard deviation is about 200
_MAX_EXPONENT = 600.0
_MAX_NEWTON_STEPS = 10_000  # a jump for one node may raise another's log hazard by thousands


@kernel
def log_integrand(a: Floats, c: Floats, size: int, u: Floats, h: Floats) -> float:
    """-|u|^2 / 2 - sum_k h_k, leaving h_k = exp(a_k + c_k . u) in `h`."""
    total = 0.0
    for k in range(size):
        exponent = a[k]
        for d in range(len(c)):
            exponent += c[d, k] * u[d]
        h[k] = exp(min(exponent, _MAX_EXPONENT))
        total += h[k]
    for d in range(len(c)):
        total += u[d] ** 2 / 2
    return -total


@kernel
def product(c: Floats, i: int, j: int, weight: Floats, size: int) -> float:
    """sum_k weight_k c_ik c_jk."""
    total = 0.0
    for k in range(size):
        total += weight[k] * c[i, k] * c[j, k]
    return total


@kernel
def find_mode(
    a: Floats, c: Floats, size: int, mode: Floats, trial: Floats, h: Floats, system: Floats
) -> float:
    """Newton's method on the log integrand, which is concave. Leaves the hazards there in `h`."""
    q = len(c)
    for d in range(q):
        mode[d] = 0.0
    # Newton lowers a huge log hazard by only 1 a step, so first jump to about where the mode
    # would be if each node were alone.
    for k in range(size - 1, -1, -1):
        exponent, variance = a[k], 0.0
        for d in range(q):
            exponent += c[d, k] * mode[d]
            variance += c[d, k] ** 2
        if exponent > 1 and exponent > log(1 + exponent / variance):
            for d in range(q):
                mode[d] -= c[d, k] * (exponent - log(1 + exponent / variance)) / variance
    peak = log_integrand(a, c, size, mode, h)
    for _ in range(_MAX_NEWTON_STEPS):
        # Under a huge hazard, round-off would lose the identity and leave a singular system.
        ridge = 1 - 1e-9 * peak
        for i in range(q):
            system[i, q] = -mode[i]
            for k in range(size):
                system[i, q] -= h[k] * c[i, k]
            for j in range(i + 1):
                system[i, j] = system[j, i] = product(c, i, j, h, size)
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
            value = log_integrand(a, c, size, trial, h)
            if value >= peak:
                break
            length /= 2
        peak = value
        for d in range(q):
            mode[d] = trial[d]
    return peak


@kernel
def turn_axes(c: Floats, size: int, mode: Floats, h: Floats, importance: Floats) -> None:
    """Jacobi rotations to the principal axes of sum_k importance_k c_k c_k', largest first.

    A node's importance is the highest value that min(h_k, 1) times the bell reaches: a hazard
    that is tiny at the mode still matters if the edge is near.
    """
    q = len(c)
    for k in range(size):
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
                gap = product(c, i, i, importance, size) - product(c, j, j, importance, size)
                angle = atan2(2 * product(c, i, j, importance, size), gap) / 2
                along, across = cos(angle), sin(angle)
                for k in range(size + q):
                    one, other = c[i, k], c[j, k]
                    c[i, k], c[j, k] = along * one + across * other, along * other - across * one
                one, other = mode[i], mode[j]
                mode[i], mode[j] = along * one + across * other, along * other - across * one


@kernel
def hermite_count(
    c: Floats, d: int, scale: float, size: int, importance: Floats, term: Floats, depth: float
) -> int:
    """The fewest nodes n for axis d: they integrate exp(s x) with error s^2n n! / (2n)!.

    Powers of the hazard enter the integrand too, so s is taken well above the slope of log h_k.
    """
    for k in range(size):
        term[k] = importance[k]
    tolerance = exp(-depth)
    for n in range(1, MAX_HERMITE_NODES):
        error = 0.0
        for k in range(size):
            term[k] *= (1.7 * scale * c[d, k]) ** 2 / (4 * n - 2)
            error += term[k]
        # Two nodes at least, or the moments along this axis would be lost.
        if n > 1 and error < tolerance:
            return n
    return MAX_HERMITE_NODES


@kernel
def trapezoid_step(c: Floats, size: int, h: Floats, depth: float) -> float:
    """The error is exp(-2 pi y / step) times the integrand's growth at a distance y from the real
    line. The bell grows as exp(y^2 / 2), and the edge blows up at y = pi / (2 c)."""
    steepest = 0.0
    for k in range(size):
        steepest = max(steepest, abs(c[0, k]))
    curvature = 1 + product(c, 0, 0, h, size)
    y = min(sqrt(2 * depth / curvature), pi / (2 * steepest))
    return max(2 * pi * y / (depth + curvature * y**2 / 2), _MIN_STEP)
