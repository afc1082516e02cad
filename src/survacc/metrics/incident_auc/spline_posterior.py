"""The posterior of a natural cubic spline under a penalty λ ∫ f''², in time linear in its knots.

At each knot the spline has a state: its value f, slope s and curvature c. The curvature d at the
next knot then settles the cubic in between, and with it the next state. A sweep from the right
eliminates each d in turn, as a linear function of the state plus noise. A sweep from the left
carries the state's mean and covariance through those functions. The penalty touches curvatures
alone, so however large it is, it costs the straight line no digits.

Variances are in units of that of a point of weight 1.
"""

from typing import TypeAlias

import numpy as np

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import inner

Vector: TypeAlias = tuple[float, float, float]  # by f, s and c
Symmetric: TypeAlias = tuple[float, float, float, float, float, float]  # ff, fs, fc, ss, sc, cc

# A row per knot holds, from these columns on: the function that gives d (three slopes, a constant
# and the noise's variance), the state's mean, and its covariance.
_RULE, _MEAN, _COVARIANCE, COLUMNS = 0, 5, 8, 14
# What f, s, c and d each add to the cubic on an interval of width 1, by power.
_CUBICS = np.array([[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1 / 2, -1 / 6], [0, 0, 0, 1 / 6]])


@inner
def normal_equations(width: Floats, moments: Floats, equations: Floats) -> None:
    """Per interval, from `piecewise.add_moments`: X'WX and, as a fifth column, X'Wy."""
    for j in range(len(width)):
        size = 1.0, width[j], width[j] ** 2, width[j] ** 2
        for a in range(4):
            m0 = m1 = m2 = m3 = target = 0.0
            for p in range(4):
                part = size[a] * _CUBICS[a, p]
                m0, m1 = m0 + part * moments[j, p], m1 + part * moments[j, p + 1]
                m2, m3 = m2 + part * moments[j, p + 2], m3 + part * moments[j, p + 3]
                target += part * moments[j, 7 + p]
            equations[j, a, 0], equations[j, a, 1] = m0, size[1] * m1
            equations[j, a, 2] = size[2] * (m2 / 2 - m3 / 6)
            equations[j, a, 3], equations[j, a, 4] = size[3] * m3 / 6, target


@inner
def solve(width: Floats, equations: Floats, penalty: float, table: Floats) -> Vector:
    """Fill `table`. Gives the fall in the penalised sum of squares from that of f = 0, the
    penalty that the mean pays, and the further penalty expected from the variance."""
    later, pull, explained = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 0.0
    for j in range(len(width) - 1, -1, -1):
        h, own = width[j], equations[j]
        # What s, c and d add to the next state.
        by_s, by_c, by_d = (h, 1.0, 0.0), (h * h / 3, h / 2, 0.0), (h * h / 6, h / 2, 1.0)
        via_s, via_c, via_d = _times(later, by_s), _times(later, by_c), _times(later, by_d)
        stiffness = penalty * h / 3
        fd, sd = own[0, 3] + via_d[0], own[1, 3] + _dot(via_d, by_s)
        cd = own[2, 3] + _dot(via_d, by_c) + stiffness / 2
        on_d = own[3, 4] + _dot(pull, by_d)
        # A natural spline has no curvature at its last knot.
        noise = 0.0 if j == len(width) - 1 else 1 / (own[3, 3] + _dot(via_d, by_d) + stiffness)
        rule = -fd * noise, -sd * noise, -cd * noise
        _put(table, j, _RULE, rule)
        table[j, _RULE + 3], table[j, _RULE + 4] = on_d * noise, noise
        explained += on_d * on_d * noise
        later = (
            own[0, 0] + later[0] + fd * rule[0],
            own[0, 1] + via_s[0] + fd * rule[1],
            own[0, 2] + via_c[0] + fd * rule[2],
            own[1, 1] + _dot(via_s, by_s) + sd * rule[1],
            own[1, 2] + _dot(via_c, by_s) + sd * rule[2],
            own[2, 2] + _dot(via_c, by_c) + cd * rule[2] + stiffness,
        )
        pull = (
            own[0, 4] + pull[0] + on_d * rule[0],
            own[1, 4] + _dot(pull, by_s) + on_d * rule[1],
            own[2, 4] + _dot(pull, by_c) + on_d * rule[2],
        )

    # Nor has it any at its first, which leaves two unknowns.
    inverse = 1 / (later[0] * later[3] - later[1] * later[1])
    spread = later[3] * inverse, -later[1] * inverse, 0.0, later[0] * inverse, 0.0, 0.0
    mean = _times(spread, pull)
    explained += _dot(mean, pull)
    paid = expected = 0.0
    for j in range(len(width) + 1):
        _put(table, j, _MEAN, mean)
        _put(table, j, _COVARIANCE, (spread[0], spread[1], spread[2]))
        _put(table, j, _COVARIANCE + 3, (spread[3], spread[4], spread[5]))
        if j == len(width):
            break
        h, rule = width[j], _get(table, j, _RULE)
        constant, noise, by_d = table[j, _RULE + 3], table[j, _RULE + 4], (h * h / 6, h / 2, 1.0)
        to_f = _plus((1.0, h, h * h / 3), by_d[0], rule)
        to_s = _plus((0.0, 1.0, h / 2), by_d[1], rule)
        with_f, with_s, with_d = _times(spread, to_f), _times(spread, to_s), _times(spread, rule)
        c, d, variance = mean[2], _dot(rule, mean) + constant, _dot(with_d, rule) + noise
        paid += h * (c * c + c * d + d * d)
        expected += h * (spread[5] + with_d[2] + variance)
        mean = _plus((_dot(to_f, mean), _dot(to_s, mean), _dot(rule, mean)), constant, by_d)
        spread = (
            _dot(with_f, to_f) + noise * by_d[0] * by_d[0],
            _dot(with_f, to_s) + noise * by_d[0] * by_d[1],
            _dot(with_f, rule) + noise * by_d[0],
            _dot(with_s, to_s) + noise * by_d[1] * by_d[1],
            _dot(with_s, rule) + noise * by_d[1],
            variance,
        )
    return explained, penalty * paid / 3, penalty * expected / 3


@inner
def evaluate(knots: Floats, table: Floats, x: Floats, mean: Floats, variance: Floats) -> None:
    """At ascending `x`, with distances measured in the knots' range. Outside it, f is a line.

    `variance` may be empty.
    """
    unit, point = 1 / (knots[-1] - knots[0]), 0
    for piece in range(len(knots) + 1):
        j, end = max(piece - 1, 0), knots[piece] if piece < len(knots) else np.inf
        rule, constant, noise, cubed = (0.0, 0.0, 0.0), 0.0, 0.0, 0.0
        if 0 < piece < len(knots):
            rule, constant, noise = _get(table, j, _RULE), table[j, _RULE + 3], table[j, _RULE + 4]
            cubed = 1 / (6 * (end - knots[j]) * unit)
        state, start = _get(table, j, _MEAN), knots[j]
        spread = _get(table, j, _COVARIANCE) + _get(table, j, _COVARIANCE + 3)
        while point < len(x) and x[point] <= end:
            u = (x[point] - start) * unit
            by_d = cubed * u * u * u
            by_state = _plus((1.0, u, u * u / 2 - by_d), by_d, rule)
            mean[point] = _dot(by_state, state) + by_d * constant
            if len(variance):
                variance[point] = _dot(_times(spread, by_state), by_state) + by_d * by_d * noise
            point += 1


@inner
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inner
def _plus(a: Vector, factor: float, b: Vector) -> Vector:
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inner
def _times(m: Symmetric, a: Vector) -> Vector:
    return _dot((m[0], m[1], m[2]), a), _dot((m[1], m[3], m[4]), a), _dot((m[2], m[4], m[5]), a)


@inner
def _get(table: Floats, j: int, column: int) -> Vector:
    return table[j, column], table[j, column + 1], table[j, column + 2]


@inner
def _put(table: Floats, j: int, column: int, a: Vector) -> None:
    table[j, column], table[j, column + 1], table[j, column + 2] = a
