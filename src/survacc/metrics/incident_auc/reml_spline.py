"""A penalised cubic regression spline whose smoothness is chosen by REML.

It minimises Σ weight (y - f(x))² + λ ∫ f''(x)² dx over the natural cubic splines with knots at
quantiles of x. λ maximises the restricted likelihood of a normal model in which y has a variance
proportional to 1 / weight (Wood 2011).
"""

import numpy as np

from survacc.metrics.incident_auc.spline_posterior import COLUMNS, evaluate, normal_equations, solve
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel
from survacc.numerics.piecewise import add_moments
from survacc.numerics.threads import group_slices, thread_map

MIN_POINTS = 4
_LINE = 2  # the number of directions that the penalty leaves free
_ROUND_OFF = 1e-13
_SETTLED = 1e-7  # degrees of freedom: this close to either limit, the fit no longer changes
_MAX_STEPS = 200
# A gap between knots is crowded if it holds this many times its share of the weight.
_CROWDED = 3.0001


def smooth(
    bounds: Ints,
    x: Floats,
    y: Floats,
    weight: Floats,
    within: Floats,
    freedom: Floats,
    knots: int,
    at_bounds: Ints,
    at: Floats,
    std_errors: bool,
) -> tuple[Floats, Floats, Floats]:
    """Each group's curve at its points of `at`, if wanted the posterior deviation given λ, and per
    group the variance of a point of weight 1.

    If points are means, `within` may add the sum of squares about them, on `freedom` degrees.

    `x` and `at` ascend within a group, `x` strictly. There is at most one knot per point. Too few
    points, or equal values, give the weighted mean. What the points cannot tell is NaN.
    """
    value, std_error = np.empty(len(at)), np.empty(len(at) if std_errors else 0)
    centred, scaled, noise = np.empty(len(x)), np.empty(len(x)), np.empty(len(within))

    def smooth_part(part: slice) -> None:
        rows = bounds[part], x, y, weight, at_bounds[part], at, value, std_error, centred, scaled
        placed, width, moments = np.empty(knots), np.empty(knots), np.empty((knots, 11))
        equations, table = np.empty((knots, 4, 5)), np.empty((knots, COLUMNS))
        _each_group(
            *rows,
            within[part],
            freedom[part],
            noise[part],
            placed,
            width,
            moments,
            equations,
            table,
        )

    list(thread_map(smooth_part, group_slices(len(bounds) - 1, rows=len(x)), rows=len(x)))
    return value, std_error, noise


@kernel
def _each_group(
    bounds: Ints,
    x: Floats,
    y: Floats,
    weight: Floats,
    at_bounds: Ints,
    at: Floats,
    value: Floats,
    std_error: Floats,
    centred: Floats,
    scaled: Floats,
    within: Floats,
    extra: Floats,
    noise: Floats,
    knots: Floats,
    width: Floats,
    moments: Floats,
    equations: Floats,
    table: Floats,
) -> None:
    for g in range(len(bounds) - 1):
        own, shown = slice(bounds[g], bounds[g + 1]), slice(at_bounds[g], at_bounds[g + 1])
        points, curve, variance = bounds[g + 1] - bounds[g], value[shown], std_error[shown]
        mean, total, factor = _centre(y[own], weight[own], centred[own], scaled[own])
        total, count = total + factor * within[g], points + extra[g]
        if count < MIN_POINTS or points < _LINE or total <= points * _ROUND_OFF**2:
            for q in range(len(curve)):
                curve[q] = 0.0
            for q in range(len(variance)):
                variance[q] = 1 / points
            unexplained, freedom = total, count - 1.0
        else:
            size = min(len(knots), points)
            placed, widths = knots[:size], width[: size - 1]
            _place_knots(x[own], scaled[own], placed, widths)
            add_moments(placed, x[own], centred[own], scaled[own], moments)
            normal_equations(widths, moments, equations)
            unexplained, freedom = _choose_penalty(widths, equations, total, points, count, table)
            evaluate(placed, table, at[shown], curve, variance)
        scale = unexplained / freedom if freedom >= 0.5 else np.nan
        noise[g] = scale / factor
        for q in range(len(curve)):
            curve[q] += mean
        for q in range(len(variance)):
            variance[q] = np.sqrt(scale * max(variance[q], 0.0))


@inner
def _centre(
    y: Floats, weight: Floats, centred: Floats, scaled: Floats
) -> tuple[float, float, float]:
    """The weighted mean, the sum of squares about it, and what scales the weights to average 1."""
    if len(y) == 0:
        return np.nan, np.nan, np.nan
    mass = offset = total = 0.0
    for i in range(len(y)):
        mass += weight[i]
        offset += weight[i] * (y[i] - y[0])
    mean, factor = y[0] + offset / mass, len(y) / mass
    for i in range(len(y)):
        centred[i], scaled[i] = y[i] - mean, weight[i] * factor
        total += scaled[i] * centred[i] * centred[i]
    return mean, total, factor


@inner
def _place_knots(x: Floats, weight: Floats, knots: Floats, width: Floats) -> None:
    """Even quantiles of x, and the gaps between them as shares of its range.

    If that crowds the weight, which averages 1, between two knots, they share it out instead.
    """
    first, fullest = 0, 0.0
    for j in range(len(width)):
        below, rest = divmod(j * (len(x) - 1), len(width))
        knots[j] = x[below] + rest / len(width) * (x[below + 1] - x[below])
        last, held = (j + 1) * (len(x) - 1) // len(width), 0.0
        for i in range(first, last + 1):
            held += weight[i]
        first, fullest = last + 1, max(fullest, held)
    point, left = 0, len(x) - weight[0]
    for j in range(1, len(width) if fullest > _CROWDED * len(x) / len(width) else 0):
        gaps = len(width) - j
        goal, latest = left * gaps / (gaps + 1), len(x) - 1 - gaps
        while True:
            point += 1
            left -= weight[point]
            # The slack keeps round-off from deciding where counts of cases meet the goal exactly.
            if point == latest or left <= goal * (1 + 1e-9):
                break
        knots[j] = x[point]
    knots[-1] = x[-1]
    for j in range(len(width)):
        width[j] = (knots[j + 1] - knots[j]) / (x[-1] - x[0])


@inner
def _choose_penalty(
    width: Floats, equations: Floats, total: float, points: int, count: float, table: Floats
) -> tuple[float, float]:
    """Solve for the best λ. Gives the residual sum of squares and its degrees of freedom.

    By log λ, -2 log restricted likelihood has the slope (count - 2) paid / misfit - curves. Here
    `misfit` is the penalised sum of squares, `paid` its penalty, and `curves` the fit's degrees of
    freedom beyond a line. The search walks downhill until that turns, and then closes in on the
    root by false position.
    """
    # As in mgcv, it starts from a fit that has about 40% of its freedom.
    here = np.log(0.03 * points / len(width))
    for j in range(len(width)):
        here += 3 * np.log(width[j]) / len(width)
    last = last_slope = other = other_slope = 0.0
    for _ in range(_MAX_STEPS):
        explained, paid, spent = solve(width, equations, np.exp(here), table)
        misfit = max(total - explained, _ROUND_OFF * total)
        curves = len(width) + 1 - _LINE - spent
        # The log of the ratio of the slope's two terms has the same sign, and is nearly linear.
        slope = np.log(max((count - _LINE) * paid / misfit, 1e-300) / max(curves, 1e-12))
        if abs(slope) < 1e-9 or (curves if slope < 0 else spent) < _SETTLED:
            break
        if slope * last_slope < 0:
            other, other_slope = last, last_slope
        elif other_slope != 0:
            other_slope *= 1 - slope / last_slope if abs(slope) < abs(last_slope) else 0.5
        last, last_slope = here, slope
        if other_slope == 0:
            step = 1.0 if min(curves, spent) > 0.05 else 5.0
            here += step if slope < 0 else -step
        elif abs(here - other) < 1e-9:
            break
        else:
            here += (other - here) * slope / (slope - other_slope)
    return max(misfit - paid, 0.0), count - _LINE - curves
