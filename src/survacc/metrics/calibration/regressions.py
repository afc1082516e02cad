"""Two ways to fit risk = 1 - exp(-exp(b0 + b1 z + b2 s)) to censored outcomes, in every group."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.window import Window
from survacc.errors import FitError
from survacc.metrics.calibration.cloglog import count_terms, fit
from survacc.models.cox.likelihood import PartialLikelihood
from survacc.models.cox.newton import maximise
from survacc.numerics.arrays import CASE, CENSORED, Bools, Floats, Ints
from survacc.numerics.linear_algebra import dot
from survacc.numerics.threads import group_slices, thread_map

_NO_CASE = "no case for the regression: no one in it has the event in the window"
_NO_CONTROL = "no control for the regression: no one in it is event-free at the end of the window"
_SEPARATED = (
    "the regression has no finite fit: over some range of the predictions, everyone has the same "
    "outcome"
)


@dataclass(frozen=True)
class Regression:
    coefficients: Floats  # groups by 3, with 0 for a term that was left out
    terms: Ints  # per group, how many of the terms were fitted
    undefined: list[Note]
    # Each row's influence on a function of the coefficients, from its gradient in each group.
    influence: Callable[[Floats], Floats]

    def influence_of_term(self, term: int) -> Floats:
        return self.influence(np.broadcast_to(np.eye(3)[term], self.coefficients.shape))


def fit_binomial(
    window: Window, z: Floats, s: Floats, is_used: Bools, most: int, influence: bool
) -> Regression:
    """Maximum likelihood for being a case, under censoring weights."""
    cohort, weighting = window.cohort, window.weighting
    mass = weighting.mass * is_used
    terms = _count_terms(cohort, z, s, mass, most)
    coefficients, inverse = np.zeros((cohort.n_groups, 3)), np.zeros((cohort.n_groups, 3, 3))
    coefficients[:, 1] = most == 1  # an intercept alone holds the slope at 1
    residual = np.zeros(len(cohort) if influence else 0)
    is_case = window.is_case

    def fit_part(part: slice) -> None:
        found = coefficients[part], inverse[part], residual
        fit(cohort.group_bounds[part], terms[part], z, s, mass, is_case, *found)

    list(thread_map(fit_part, group_slices(cohort.n_groups, rows=len(z)), rows=len(z)))

    def influence_on(gradient: Floats) -> Floats:
        d0, d1, d2 = map(cohort.per_row, (inverse * gradient[:, None]).sum(axis=2).T)
        return weighting.influence(residual * (d0 + d1 * z + d2 * s))

    undefined: list[Note] = []
    if (has_failed := np.isnan(coefficients[:, 0])).any():
        undefined = [
            Note(_NO_CASE, cohort.sum(weighting.cases * is_used) == 0),
            Note(_NO_CONTROL, cohort.sum(weighting.controls * is_used) == 0),
            Note(_SEPARATED, has_failed),
        ]
    return Regression(coefficients, terms, undefined, influence_on)


def fit_cox(
    window: Window, z: Floats, s: Floats, is_used: Bools, most: int, influence: bool
) -> Regression:
    """A Cox model (Efron) of follow-up cut at the window's end. b0 is its log baseline hazard."""
    cohort = window.cohort
    is_case = window.is_case & is_used
    # Those who leave before their group's first event are in no risk set.
    cases_so_far = np.append(0, is_case.cumsum())
    is_met = is_used & (cases_so_far[1:] > cohort.per_row(cases_so_far[cohort.group_bounds[:-1]]))
    terms = _count_terms(cohort, z, s, cohort.weight * is_met, most)
    coefficients = np.full((cohort.n_groups, 3), np.nan)
    of_terms = np.zeros((3, len(cohort) if influence else 0))
    matrix = np.stack([z, s]).T
    for g in np.flatnonzero(terms):
        start, stop = cohort.group_bounds[g : g + 2]
        rows, size = start + np.flatnonzero(is_met[start:stop]), terms[g]
        bounds, status = np.array([0, len(rows)]), np.where(is_case[rows], CASE, CENSORED)
        used = Cohort(
            rows - start,
            bounds,
            bounds,
            cohort.time[rows],
            status,
            cohort.weight[rows],
            cohort.axis,
        )
        if most == 1:
            likelihood = PartialLikelihood(matrix[start:stop, :1], used, efron=True)
            slopes, inverse, size = np.ones(1), np.zeros((1, 1)), 2
        else:
            try:
                likelihood, slopes, _, _, inverse = maximise(
                    matrix[start:stop, : size - 1], used, "zs"[: size - 1], efron=True, penalty=0
                )
            except FitError:
                continue
        likelihood.value(slopes)
        likelihood.point()
        hazard = likelihood.cumulative_hazard()[-1]
        coefficients[g] = np.log(hazard) - (likelihood.centre * slopes).sum(), 0, 0
        coefficients[g, 1:size] = slopes
        if influence:
            of_slopes = dot(inverse, likelihood.scores(None).T)
            direct, by_slopes = likelihood.hazard_derivatives()
            by_slopes = by_slopes / hazard - likelihood.centre
            of_terms[0, rows] = direct / hazard + (of_slopes * by_slopes).sum(axis=1)
            of_terms[1:size, rows] = of_slopes.T

    def influence_on(gradient: Floats) -> Floats:
        d0, d1, d2 = map(cohort.per_row, gradient.T)
        combined: Floats = d0 * of_terms[0] + d1 * of_terms[1] + d2 * of_terms[2]
        return combined

    undefined: list[Note] = [
        Note(_NO_CASE, terms == 0),
        Note(_SEPARATED, np.isnan(coefficients[:, 0])),
    ]
    return Regression(coefficients, terms, undefined, influence_on)


def _count_terms(cohort: Cohort, z: Floats, s: Floats, mass: Floats, most: int) -> Ints:
    terms = np.empty(cohort.n_groups, np.int64)
    count_terms(cohort.group_bounds, z, s, mass, terms)
    return np.minimum(terms, most)
