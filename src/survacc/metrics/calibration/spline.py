"""The terms of a restricted cubic spline in every group, and the risks that they give."""

import numpy as np

from survacc.metrics.calibration.sweeps import to_risks
from survacc.numerics.arrays import NO_FLOATS, Floats, Ints
from survacc.numerics.compiled import kernel, span


def knot_shares(count: int) -> Floats:
    """The quantiles at which Harrell puts so many knots."""
    outer = 0.1 if count == 3 else 0.05 if count < 7 else 0.025
    return 0.5 + np.arange(1 - count, count, 2) * ((0.5 - outer) / (count - 1))


def spline_terms(bounds: Ints, knots: Floats, centre: Floats, x: Floats) -> Floats:
    """Terms by rows: x less its group's centre, and a term that bends for each three knots."""
    terms = np.empty((knots.shape[1] - 1, len(x)))
    _fill(bounds, knots, centre, x, terms)
    return terms


def combined(bounds: Ints, coefficients: Floats, terms: Floats, factor: Floats) -> Floats:
    """Each row's b0 + b1 term1 + ..., times its `factor` unless that is empty."""
    found = np.empty(terms.shape[1])
    _combine(bounds, coefficients, terms, factor, found)
    return found


def predicted(bounds: Ints, terms: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
    """Each row's fitted risk, and its derivative by the linear predictor."""
    steepness, risk = combined(bounds, coefficients, terms, NO_FLOATS), np.empty(terms.shape[1])
    to_risks(steepness, risk)
    return risk, steepness


@kernel
def _fill(bounds: Ints, knots: Floats, centre: Floats, x: Floats, terms: Floats) -> None:
    """A term is 0 up to its first knot and has slope 1 from its last, so knots may be equal."""
    for g in range(len(bounds) - 1):
        origin = centre[g]
        for i in span(bounds[g], bounds[g + 1]):
            terms[0, i] = x[i] - origin
        for j in span(1, len(terms)):
            low, middle, high = knots[g, int(j) - 1], knots[g, j], knots[g, int(j) + 1]
            shift = ((low - middle) + (high - middle)) / 3
            left = 1 / (3 * (middle - low) * (high - low)) if middle > low else 0.0
            right = 1 / (3 * (high - middle) * (high - low)) if high > middle else 0.0
            for i in span(bounds[g], bounds[g + 1]):
                past, short = max(x[i] - low, 0.0), max(high - x[i], 0.0)
                above = x[i] - middle - shift + right * short * short * short
                terms[j, i] = left * past * past * past if x[i] <= middle else above


@kernel
def _combine(bounds: Ints, b: Floats, terms: Floats, factor: Floats, found: Floats) -> None:
    for g in range(len(bounds) - 1):
        for first in range(bounds[g], bounds[g + 1], 2048):
            last, intercept = min(first + 2048, bounds[g + 1]), b[g, 0]
            for i in span(first, last):
                found[i] = intercept
            for j in span(0, len(terms)):
                slope = b[g, int(j) + 1]
                for i in span(first, last):
                    found[i] += slope * terms[j, i]
            for i in span(first, last if len(factor) else 0):
                found[i] *= factor[i]
