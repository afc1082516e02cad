"""Maximise a Cox model's partial likelihood, or say why it has no maximum."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from survacc.data.cohort import Cohort
from survacc.errors import FitError
from survacc.models.cox.likelihood import PartialLikelihood, Point
from survacc.models.cox.risk_sets import RiskSets
from survacc.models.cox.scaled import ScaledLikelihood
from survacc.numerics.arrays import MAX_SCALE, Floats
from survacc.numerics.linear_algebra import cross_products, dot, invert

MAX_ITERATIONS = 100
_MAX_HALVINGS = 40
# A term is collinear when the terms before it leave less than this share of its variation.
_COLLINEAR = 1e-11
# Squared lengths of a step, in standard errors: one that has converged, and one that gains
# nothing although it still moves the scores.
_CONVERGED, _FLAT = 1e-14, 1e-10
# A large sample starts from the fit to one row in so many, which saves two or three passes.
_THINNING, _THIN_FROM = 24, 10_000
# Predictions are taken from the mean score, and lose their sixth decimal this far from it.
_FARTHEST_CENTRE = 1e10


class Maximum(NamedTuple):
    """The fit. `likelihood` was last evaluated there."""

    likelihood: PartialLikelihood
    coefficients: Floats
    value: float
    null_value: float
    inverse: Floats  # of the penalised information

    def sandwich(self, cohort: Cohort) -> Floats:
        """The robust covariance of the coefficients."""
        scores = self.likelihood.scores(cohort.subject if cohort.has_clusters else None)
        # Each of a row's c subjects has a c-th of its score.
        count = None if cohort.has_clusters else cohort.count
        shares = np.ones(scores.shape[1]) if count is None else 1 / count
        return dot(self.inverse, dot(self.inverse, cross_products(scores, shares)).T)


class _Stuck(FitError):
    """The message and the coefficients of a search that overflow or round-off may have stopped."""


@np.errstate(all="ignore")  # a step that overflows is taken back
def maximise(
    matrix: Floats,
    cohort: Cohort,
    terms: Sequence[str],
    *,
    efron: bool,
    penalty: float,
    sets: type[RiskSets] = RiskSets,
) -> Maximum:
    """Maximise log L - penalty |β|² / 2 by Newton's method with step halving."""
    of_cohort = partial(PartialLikelihood, matrix, efron=efron, sets=sets)
    likelihood = of_cohort(cohort)
    for term, width in zip(terms, likelihood.ranges.tolist(), strict=True):
        if width != 0 and not 1 / MAX_SCALE <= width <= MAX_SCALE:
            raise FitError(
                f"The values of `{term}` span {width:.3g}, and a fit needs a span between "
                f"{1 / MAX_SCALE:g} and {MAX_SCALE:g}. Change the unit, or take the log."
            )
    ridge, start = np.full(len(terms), penalty), np.zeros(len(terms))
    if likelihood.sets.sizes.sum() >= max(_THIN_FROM, 20 * _THINNING * len(terms)) and terms:
        part = of_cohort(cohort.take(np.arange(0, len(cohort), _THINNING)))
        # A weak prior keeps the start finite where the part misses a rare level's events.
        prior = part.mean_weight * np.where(likelihood.ranges > 0, likelihood.ranges, 1) ** 2 / 100
        with suppress(FitError):
            start = _climb(part, start, ridge / _THINNING + prior, terms).coefficients
    try:
        found = _climb(likelihood, start, ridge, terms)
        if likelihood.is_accurate(start := found.coefficients):
            return found
    except _Stuck as stuck:
        start = stuck.args[1]
    if sets is not RiskSets:
        raise FitError(_too_wide(start * likelihood.ranges, terms))
    scaled = ScaledLikelihood(matrix, cohort, efron=efron)
    try:
        found = _climb(scaled, start, ridge, terms)
    except _Stuck as stuck:
        raise FitError(stuck.args[0]) from None
    shifts = np.abs((scaled.centre - scaled.origin) * found.coefficients)
    if shifts.sum() > _FARTHEST_CENTRE:
        raise FitError(
            f"`{terms[int(shifts.argmax())]}` has values so extreme that the other rows' scores "
            "could not be told apart. Correct those values, or filter their rows out."
        )
    # With an outlier, even the last tiny step moves the baseline hazard.
    scaled.value(found.coefficients)
    scaled.point()
    return found


def _climb(
    likelihood: PartialLikelihood, start: Floats, ridge: Floats, terms: Sequence[str]
) -> Maximum:
    coefficients = np.zeros(len(terms))
    value = null_value = likelihood.value(coefficients)
    if start.any():
        value, coefficients, _ = _advance(likelihood, value, coefficients, start, ridge)
    flat = overflows = 0
    moves, penalties = coefficients * likelihood.ranges, np.diag(ridge)
    for iteration in range(MAX_ITERATIONS):
        point = likelihood.point()
        inverse = point.information + penalties
        failed = invert(inverse, _COLLINEAR * point.magnitude)
        # The scaled likelihood only takes over from one that has passed this test.
        if failed >= 0 and iteration == 0 and not isinstance(likelihood, ScaledLikelihood):
            raise FitError(
                _collinear(point, inverse[:failed, failed], ridge, terms, likelihood.ranges)
            )
        if failed >= 0 or overflows > 5:
            raise _Stuck(
                _unfinished(moves, terms, ridge) if ridge.any() else _infinite(moves, terms),
                coefficients,
            )
        gradient = point.gradient - ridge * coefficients
        step = dot(inverse, gradient)
        gain = step @ gradient / likelihood.mean_weight
        # How far the step moves one row's score from another's. On the way to infinity the gain
        # vanishes while this stays near 1.
        moves = step * likelihood.ranges
        largest = np.abs(moves).max(initial=0)
        if gain < _CONVERGED and largest < 1e-2:
            return Maximum(
                likelihood, coefficients + step, value, null_value, (inverse + inverse.T) / 2
            )
        flat = flat + 1 if gain < _FLAT and largest > 0.1 else 0
        if flat > 2 and not ridge.any():
            raise FitError(_infinite(moves, terms))
        value, coefficients, overflowed = _advance(likelihood, value, coefficients, step, ridge)
        overflows += overflowed
    raise _Stuck(_unfinished(moves, terms, ridge), coefficients)


def _advance(
    likelihood: PartialLikelihood, value: float, origin: Floats, step: Floats, ridge: Floats
) -> tuple[float, Floats, bool]:
    """Halve a step until it climbs. Gives the value, the place, and whether exp overflowed."""
    floor = value - (ridge * origin**2).sum() / 2
    floor -= 1e-12 * (abs(floor) + likelihood.mean_weight)  # round-off hides the last gains
    overflowed = False
    for halvings in range(_MAX_HALVINGS):
        place = origin + step / 2**halvings
        value = likelihood.value(place)
        if not np.isfinite(value):
            overflowed = True
        elif value - (ridge * place**2).sum() / 2 >= floor:
            return value, place, overflowed
    return likelihood.value(origin), origin, overflowed


def _collinear(
    point: Point, slopes: Floats, ridge: Floats, terms: Sequence[str], ranges: Floats
) -> str:
    j = len(slopes)
    if ranges[j] == 0 or not point.information[j, j] > _COLLINEAR * point.magnitude[j]:
        return (
            f"The term `{terms[j]}` does not vary among those at risk at any event (within each "
            "stratum), so it has no effect to estimate. Remove it from the formula."
        )
    shares = np.abs(slopes) * np.sqrt(point.information.diagonal()[:j] / point.information[j, j])
    others = _listing([f"`{terms[k]}`" for k in range(j) if shares[k] >= 1e-4 * shares.max()])
    remedy = f"Remove one of them, or {_penalty_advice(ridge)}."
    if any(name in terms[j] for name in ("cr(", "cc(", "te(")) and "constraints" not in terms[j]:
        remedy = "A spline's columns add up to a constant: give it `constraints='center'`."
    return f"The term `{terms[j]}` is collinear with {others}. {remedy}"


def _infinite(moves: Floats, terms: Sequence[str]) -> str:
    order = np.argsort(-np.abs(moves), kind="stable")
    running = order[np.abs(moves[order]) >= 0.1 * np.abs(moves).max()]
    named = _listing([f"`{terms[j]}` (to {'-' if moves[j] < 0 else '+'}infinity)" for j in running])
    return (
        f"The Cox fit has no finite maximum, as the coefficient runs away for {named}. This "
        "happens when a level has no events, when the terms predict the order of the events "
        "perfectly, or when a term has extreme outliers. Merge levels, use fewer terms, or pass "
        "`penalty=`."
    )


def _too_wide(moves: Floats, terms: Sequence[str]) -> str:
    return (
        f"The term `{terms[int(np.abs(moves).argmax())]}` gives hazard ratios that are too large "
        "for floats. Correct its outliers, merge levels that have no events, or pass `penalty=`."
    )


def _unfinished(moves: Floats, terms: Sequence[str], ridge: Floats) -> str:
    return (
        f"The Cox fit did not converge: the coefficient of `{terms[int(np.abs(moves).argmax())]}` "
        "was still moving. Look for extreme values in that term, use fewer terms, or "
        f"{_penalty_advice(ridge)}."
    )


def _penalty_advice(ridge: Floats) -> str:
    if ridge.any():
        return "raise `penalty`, which is tiny on the scale of these terms"
    return "pass `penalty=`"


def _listing(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
