"""A cubic spline through a survival curve, constrained to be a survival curve itself.

Every such spline is a mixture of a few elementary ones, so the fit is least squares over
mixing proportions, and the constraints hold exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from survacc.numerics.arrays import Floats
from survacc.numerics.compiled import inner, kernel, span
from survacc.numerics.piecewise import normal_equations, to_polynomial
from survacc.numerics.searching import first_above

_DEGREE = 3
# Against a weight of 1 per point. It settles what the points leave open, and little else.
_RIDGE = 1e-6
_CROWDED = (1 - np.cos(np.linspace(0, np.pi, 201))) / 2
# A gap counts as at most this many typical ones, or one stray event would draw every knot.
_WIDEST = 256
# Times on a grid give stretches of equal length, between which round-off must not decide.
_LONGER = 1 + 2**-12


@dataclass(frozen=True)
class SurvivalSpline:
    knots: Floats
    polynomials: Floats
    # Ascending times at which it also falls at once, and by how much.
    jumps: tuple[Floats, Floats] | None = None

    def at(self, time: Floats) -> Floats:
        """Two rows: survival, and its density apart from the jumps."""
        values = np.empty((2, len(time)))
        _read(self.knots, self.polynomials, time, values)
        if self.jumps is not None:
            values *= 1 - self.jumps[1].sum()
            values[0] += still_to_fall(*self.jumps, time)
        return values


def still_to_fall(times: Floats, heights: Floats, at: Floats) -> Floats:
    """The sum of the jumps after each of some times."""
    return np.append(heights[::-1].cumsum()[::-1], 0)[times.searchsorted(at, side="right")]


def fit(
    start: float, time: Floats, survival: Floats, event_time: Floats, size: int, *, convex: bool
) -> SurvivalSpline:
    """Fit `size` B-splines to `survival` at ascending `time`, which must reach past `start`.

    The spline begins at 1, or at the curve's own value if that has a step at `start`.
    """
    knots = _place_knots(start, time[-1], event_time, size)
    components = _components(knots, survival[0] if time[0] == start else 1.0, convex)
    gram, with_survival = normal_equations(knots, components, time, survival)
    system, wanted = _on_simplex(*np.linalg.eigh(gram), with_survival)
    multiple = nnls(system, wanted, maxiter=30 * len(gram))[0]
    return SurvivalSpline(knots, components @ (multiple / multiple.sum()))


@kernel
def _place_knots(start: float, end: float, event_time: Floats, size: int) -> Floats:
    """Quantiles of the event times after `start`, between the ends of follow-up."""
    events = event_time[first_above(event_time, 0, len(event_time), start) :]
    intervals = min(size - _DEGREE, len(events) // 2)
    knots = np.full(max(intervals + 3, 2), end)
    knots[0] = start
    if intervals < 1:
        return knots[:2]
    # Even quantiles would leave each tail to one cubic, which cannot follow it. So knots crowd
    # towards the ends, and somewhat more where the events lie far apart.
    gaps, need = np.empty(len(_CROWDED) - 1), np.zeros(len(_CROWDED))
    for k in range(len(gaps)):
        gaps[k] = _quantile(events, _CROWDED[k + 1]) - _quantile(events, _CROWDED[k])
    widest = _WIDEST * _median(gaps)
    for k in range(len(gaps)):
        need[k + 1] = need[k] + np.sqrt(np.sqrt(min(gaps[k], widest)))
    for j in range(intervals):
        met = j / intervals * need[-1]
        k = first_above(need, 0, len(need), met) - 1
        share = (met - need[k]) / (need[k + 1] - need[k])
        knots[j + 1] = _quantile(events, _CROWDED[k] + share * (_CROWDED[k + 1] - _CROWDED[k]))
    knots[-2] = events[-1]
    # A long stretch without events gets an interval of its own. If it shared one with events,
    # it would pull their density to zero.
    first = 0 if knots[1] - start > _LONGER * (knots[2] - knots[1]) else 1
    stop = len(knots) - (0 if end - knots[-2] > _LONGER * (knots[-2] - knots[-3]) else 1)
    knots[first], knots[stop - 1] = start, end
    return knots[first:stop]


@inner
def _quantile(ascending: Floats, probability: float) -> float:
    position = probability * (len(ascending) - 1)
    below = min(int(position), len(ascending) - 2)
    return float(ascending[below] + (position - below) * (ascending[below + 1] - ascending[below]))


@inner
def _median(values: Floats) -> float:
    """The upper one. For so few values, counting is as quick as a sort, and compiles far sooner."""
    low, high = -np.inf, np.inf
    for candidate in values:
        if low < candidate < high:
            below = 0
            for k in span(0, len(values)):
                below += values[k] < candidate
            low, high = (candidate, high) if below <= len(values) // 2 else (low, candidate)
    return low


@kernel
def _components(knots: Floats, initial: float, is_convex: bool) -> Floats:
    """Splines that fall from `initial` to 0, each by its own time, and last a constant one."""
    size = len(knots) - 1 + _DEGREE
    padded, abscissae = np.empty(size + _DEGREE + 1), np.empty(size)
    for k in range(len(padded)):
        padded[k] = (knots[min(max(k - _DEGREE, 0), len(knots) - 1)] - knots[0]) / (
            knots[-1] - knots[0]
        )
    # A spline decreases, or is convex, if its coefficients do so over these abscissae.
    for k in range(size):
        abscissae[k] = (padded[k + 1] + padded[k + 2] + padded[k + 3]) / _DEGREE
    components, work = np.empty((len(knots) - 1, _DEGREE + 1, size)), np.empty((4, 4))
    for interval in range(len(components)):
        for c in range(size):
            for k in range(_DEGREE + 1):
                left = 1.0 if c == size - 1 else 1 - abscissae[interval + k] / abscissae[c + 1]
                work[k, 0] = initial * (max(left, 0.0) if is_convex else 1.0 * (left > 0))
            to_polynomial(padded[interval:], work)
            for power in range(_DEGREE + 1):
                components[interval, power, c] = work[_DEGREE, power]
    return components


@kernel
def _on_simplex(
    eigenvalues: Floats, directions: Floats, with_survival: Floats
) -> tuple[Floats, Floats]:
    """A system whose non-negative solution is a multiple of the best mixing proportions p.

    The Gram matrix need not have full rank. Where Σ p = 1 the residual is linear in p, so the
    least of |residual q|² + ridge + (Σ q - 1)² over q ≥ 0 is such a multiple.
    """
    size = len(eigenvalues)
    system, wanted = np.zeros((2 * size, size)), np.zeros(2 * size)
    for k in range(size):
        if eigenvalues[k] > 1e-14 * eigenvalues[-1]:
            root, target = np.sqrt(eigenvalues[k]), 0.0
            for c in range(size):
                target += directions[c, k] * with_survival[c]
            for c in range(size):
                system[k, c] = root * directions[c, k] - target / root
        system[size + k, k] = np.sqrt(_RIDGE)
    for c in range(size):
        system[-1, c] = 1.0
    wanted[-1] = 1.0
    return system, wanted


@kernel
def _read(knots: Floats, polynomials: Floats, time: Floats, values: Floats) -> None:
    """Fastest with the times in order. Past the last knot, the values are those at it."""
    k = 0
    for i in range(len(time)):
        while k < len(knots) - 2 and time[i] > knots[k + 1]:
            k += 1
        while k > 0 and time[i] <= knots[k]:
            k -= 1
        width = knots[k + 1] - knots[k]
        u = min(max((time[i] - knots[k]) / width, 0.0), 1.0)
        a, b, c, d = polynomials[k, 0], polynomials[k, 1], polynomials[k, 2], polynomials[k, 3]
        values[0, i] = min(max(a + u * (b + u * (c + u * d)), 0.0), 1.0)
        falls = max(-(b + u * (2 * c + 3 * u * d)) / width, 0.0) + 0.0
        values[1, i] = falls if time[i] >= knots[0] else 0.0
