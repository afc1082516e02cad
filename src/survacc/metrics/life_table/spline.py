"""A cubic spline through a survival curve, constrained to be a survival curve itself.

Every such spline is a mixture of a few elementary ones, so the fit is least squares over
mixing proportions, and the constraints hold exactly.
"""

from dataclasses import dataclass
from math import factorial

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import nnls

from survacc.numerics import piecewise
from survacc.numerics.arrays import Floats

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

    def survival(self, time: Floats) -> Floats:
        return np.clip(piecewise.evaluate(self.knots, self.polynomials, time), 0, 1)

    def density(self, time: Floats) -> Floats:
        slope = piecewise.derivative(self.knots, self.polynomials)
        density = np.maximum(-piecewise.evaluate(self.knots, slope, time), 0)
        density[time < self.knots[0]] = 0
        return density


def fit(
    start: float, time: Floats, survival: Floats, event_time: Floats, size: int, *, convex: bool
) -> SurvivalSpline:
    """Fit `size` B-splines to `survival` at ascending `time`, which must reach past `start`.

    The spline begins at 1, or at the curve's own value if that has a step at `start`.
    """
    initial = survival[0] if time[0] == start else 1.0
    knots = _place_knots(start, time[-1], event_time[event_time > start], size)
    unit_knots = (knots - start) / (knots[-1] - start)
    components = _components(unit_knots, convex=convex) * initial
    root, target = piecewise.least_squares(knots, components, time, survival, np.ones(time.size))
    return SurvivalSpline(knots, components @ _proportions(root, target))


def _place_knots(start: float, end: float, event_time: Floats, size: int) -> Floats:
    """Quantiles of the event times, between the ends of follow-up."""
    intervals = min(size - _DEGREE, event_time.size // 2)
    if intervals < 1:
        return np.array([start, end])
    # Even quantiles would leave each tail to one cubic, which cannot follow it. So knots crowd
    # towards the ends, and somewhat more where the events lie far apart.
    quantiles = piecewise.quantile_knots(event_time, _CROWDED)
    gaps = quantiles[1:] - quantiles[:-1]
    need = np.append(
        0, np.cumsum(np.minimum(gaps, _WIDEST * np.sort(gaps)[gaps.size // 2]) ** 0.25)
    )
    probabilities = np.interp(np.arange(intervals + 1) / intervals, need / need[-1], _CROWDED)
    knots = piecewise.quantile_knots(event_time, probabilities)
    # A long stretch without events gets an interval of its own. If it shared one with events,
    # it would pull their density to zero.
    first = 0 if knots[0] - start > _LONGER * (knots[1] - knots[0]) else 1
    last = knots.size if end - knots[-1] > _LONGER * (knots[-1] - knots[-2]) else -1
    return np.concatenate([[start], knots[first:last], [end]])


def _components(knots: Floats, *, convex: bool) -> Floats:
    """Splines that fall from 1 to 0, each by its own time, and last the constant 1."""
    padded = knots.take(np.arange(-_DEGREE, knots.size + _DEGREE), mode="clip")
    size = knots.size - 1 + _DEGREE
    # A spline decreases, or is convex, if its coefficients do so over these abscissae.
    abscissae = np.convolve(padded[1:-1], np.ones(_DEGREE) / _DEGREE, mode="valid")
    falling = np.maximum(1 - abscissae[:, None] / abscissae[1:], 0)
    coefficients: Floats = np.column_stack([falling if convex else falling > 0, np.ones(size)])
    splines = BSpline.construct_fast(padded, coefficients, _DEGREE)
    width = np.diff(knots)[:, None]
    taylor = [splines(knots[:-1], p) * width**p / factorial(p) for p in range(_DEGREE + 1)]
    return np.stack(taylor, axis=1)


def _proportions(root: Floats, target: Floats) -> Floats:
    """The p ≥ 0 with Σ p = 1 that minimises |target - root p|², plus the ridge."""
    # On that simplex the residual is linear in p. The least of |residual q|² + (Σ q - 1)² over
    # q ≥ 0 is then a multiple of the answer.
    ridge = np.sqrt(_RIDGE) * np.eye(target.size)[:-1]
    system = np.vstack([root - target[:, None], ridge, np.ones(target.size)])
    multiple = nnls(system, np.eye(len(system))[-1], maxiter=30 * target.size)[0]
    return np.asarray(multiple / multiple.sum())
