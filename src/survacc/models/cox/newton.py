"""Maximise a Cox model's partial likelihood, or say why it has no maximum."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from survacc.errors import FitError
from survacc.models.cox import algebra
from survacc.models.cox.likelihood import PartialLikelihood, Point
from survacc.models.cox.sample import Sample
from survacc.models.cox.scaled import ScaledLikelihood
from survacc.numerics.arrays import MAX_SCALE, Floats

MAX_ITERATIONS = 100
_MAX_HALVINGS = 40
# A term is collinear when the terms before it leave less than this share of its variation.
_COLLINEAR = 1e-11
# Squared lengths of a step, in standard errors: one that has converged, and one on flat ground.
_CONVERGED, _FLAT = 1e-14, 1e-10
# A large sample starts from the fit to one row in so many, which saves two or three passes.
_THINNING, _THIN_FROM = 24, 50_000
# Predictions are taken from the mean score, and lose their sixth decimal this far from it.
_FARTHEST_CENTRE = 1e10


@dataclass(frozen=True)
class Maximum:
    """The fit. `likelihood` was last evaluated there."""

    likelihood: PartialLikelihood
    coefficients: Floats
    value: float
    null_value: float
    upper: Floats  # Cholesky factor of the penalised information

    def divide(self, matrix: Floats) -> Floats:
        """matrix @ inverse of the information."""
        result = np.array(matrix, order="C")
        algebra.solve(self.upper, result)
        return result


class _Stuck(FitError):
    """A climb that stopped short. Overflow or round-off may be the only cause."""

    place: Floats


def maximise(sample: Sample, terms: Sequence[str], *, efron: bool, penalty: float) -> Maximum:
    """Maximise log L - penalty |β|² / 2 by Newton's method with step halving."""
    likelihood = PartialLikelihood(sample, efron=efron)
    for term, reach in zip(terms, likelihood.reach.tolist(), strict=True):
        if reach != 0 and not 1 / MAX_SCALE <= reach <= MAX_SCALE:
            raise FitError(
                f"The values of `{term}` span {reach:.3g}, and a fit needs a span between "
                f"{1 / MAX_SCALE:g} and {MAX_SCALE:g}. Change the unit, or take the log."
            )
    ridge, start = np.full(len(terms), penalty), np.zeros(len(terms))
    if len(likelihood.event_times) >= _THIN_FROM and terms:
        part = PartialLikelihood(sample.thinned(_THINNING), efron=efron)
        # A weak prior keeps the start finite where the part misses a rare level's events.
        prior = part.mean_weight * np.where(likelihood.reach > 0, likelihood.reach, 1) ** 2 / 100
        with suppress(FitError):
            start = _climb(part, start, ridge / _THINNING + prior, terms).coefficients
    try:
        found = _climb(likelihood, start, ridge, terms)
        if likelihood.is_accurate(start := found.coefficients):
            return found
    except _Stuck as stuck:
        start = stuck.place
    scaled = ScaledLikelihood(sample, efron=efron)
    try:
        found = _climb(scaled, start, ridge, terms)
    except _Stuck as stuck:
        raise FitError(str(stuck)) from None
    shifts = np.abs((scaled.centre - scaled.median) * found.coefficients)
    if shifts.sum() > _FARTHEST_CENTRE:
        raise FitError(
            f"`{terms[int(shifts.argmax())]}` has values so extreme that the other rows' scores "
            "could not be told apart. Correct those values, or filter their rows out."
        )
    # With an outlier, even the last tiny step moves the baseline hazard.
    scaled.point(scaled.value(found.coefficients))
    return found


def _climb(
    likelihood: PartialLikelihood, start: Floats, ridge: Floats, terms: Sequence[str]
) -> Maximum:
    coefficients = np.zeros(len(terms))
    value = null_value = likelihood.value(coefficients)
    if start.any():
        value, coefficients, _ = _advance(likelihood, value, coefficients, start, ridge)
    flat = overflows = 0
    moves = coefficients * likelihood.reach
    is_penalised, is_steep = bool(ridge.any()), False
    for iteration in range(MAX_ITERATIONS):
        with np.errstate(all="ignore"):
            point = likelihood.point(value)
        upper = point.information + np.diag(ridge)
        failed = algebra.cholesky(upper, _COLLINEAR * point.magnitude)
        # The scaled likelihood only takes over from one that has passed this test.
        if failed >= 0 and iteration == 0 and not isinstance(likelihood, ScaledLikelihood):
            raise FitError(_collinear(point, upper, failed, terms, likelihood.reach, is_penalised))
        if is_steep := failed >= 0 or overflows > 5:
            break
        gradient = point.gradient - ridge * coefficients
        step = gradient.copy()
        algebra.solve(upper, step[None])
        gain = (step * gradient).sum() / likelihood.mean_weight
        # How far the step moves one row's score from another's. On the way to infinity the gain
        # vanishes while this stays near 1.
        moves = step * likelihood.reach
        largest = np.abs(moves).max(initial=0)
        if gain < _CONVERGED and largest < 1e-2:
            return Maximum(likelihood, coefficients + step, value, null_value, upper)
        flat = flat + 1 if gain < _FLAT and largest > 0.1 else 0
        if flat > 2 and not is_penalised:
            raise FitError(_infinite(moves, terms))
        value, coefficients, overflowed = _advance(likelihood, value, coefficients, step, ridge)
        overflows += overflowed
    stuck = _Stuck(
        _infinite(moves, terms)
        if is_steep and not is_penalised
        else f"The Cox fit did not converge: the coefficient of "
        f"`{terms[int(np.abs(moves).argmax())]}` was still moving. Look for extreme values in that "
        f"term, use fewer terms, or {_penalty_advice(is_penalised)}."
    )
    stuck.place = coefficients
    raise stuck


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
    point: Point, upper: Floats, j: int, terms: Sequence[str], reach: Floats, is_penalised: bool
) -> str:
    if reach[j] == 0 or not point.information[j, j] > _COLLINEAR * point.magnitude[j]:
        return (
            f"The term `{terms[j]}` does not vary among those at risk at any event (within each "
            "stratum), so it has no effect to estimate. Remove it from the formula."
        )
    slopes = point.information[j, :j].copy()
    algebra.solve(upper[:j, :j].copy(), slopes[None])
    shares = np.abs(slopes) * np.sqrt(point.information.diagonal()[:j] / point.information[j, j])
    others = _listing([f"`{terms[k]}`" for k in range(j) if shares[k] >= 1e-4 * shares.max()])
    remedy = f"Remove one of them, or {_penalty_advice(is_penalised)}."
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


def _penalty_advice(is_penalised: bool) -> str:
    if is_penalised:
        return "raise `penalty`, which is tiny on the scale of these terms"
    return "pass `penalty=`"


def _listing(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
