"""Censoring weights from a Cox model of censoring, fitted in each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from survacc.data.censoring.bands import Bands
from survacc.data.censoring.halving import Halving
from survacc.data.censoring.user_curve import misfit
from survacc.data.censoring.weights import Censoring
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.weighting import Weighting
from survacc.data.window import Window
from survacc.models.cox.newton import maximise
from survacc.numerics.arrays import CASE, CENSORED, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.linear_algebra import dot
from survacc.numerics.sorting import dense_ranks

# Only G is wanted, so a term may be collinear, and a level may have no censoring. This ridge on
# standardised terms keeps such fits finite, and moves no other in its first eight digits.
_RIDGE = 1e-10
_MISFIT = (
    "the estimate is biased. If a term, such as the year of entry, rules out follow-up to the end "
    "of the window, drop it or shorten the horizon"
)


class _Fit:
    """One group's model. G(t | x) = exp(-risk · hazard(t))."""

    def __init__(self, matrix: Floats, group: Cohort) -> None:
        """`matrix` has a row for each of the group's, in their order."""
        self.matrix, self._bounds, self._sizes = matrix, group.bounds, np.diff(group.bounds)
        self.score, self._before = np.zeros((2, len(group)))
        # Censoring at the last time takes all who are left, so it says nothing about the terms.
        is_case = (group.status == CENSORED) & (group.time < group.last_times.repeat(self._sizes))
        self._maximum = None
        if not is_case.any():
            return
        # Events leave before those who are censored at the same time.
        order = np.cumsum(np.diff(group.time, prepend=-1) != 0) + 0.5 * (group.status == CENSORED)
        status = np.where(is_case, CASE, CENSORED).astype(group.status.dtype)
        reversed_roles = group.changed(
            rows=np.arange(len(group), dtype=np.int32), time=order, status=status
        )
        spread = matrix.std(axis=0)
        self._x = matrix / np.where(spread > 0, spread, 1)
        terms, ridge = ["censoring"] * len(spread), _RIDGE * group.total_weight.item()
        found = self._maximum = maximise(self._x, reversed_roles, terms, efron=True, penalty=ridge)
        likelihood = found.likelihood
        likelihood.value(found.coefficients)
        likelihood.point()
        self._x -= likelihood.centre
        self.score = dot(self._x, found.coefficients)
        hazard = np.append(likelihood.cumulative_hazard(), 0.0)
        self._before[1:] = hazard[likelihood.sets.until[:-1]]
        self._before[self._bounds[:-1]] = 0
        self._risk = np.exp(self.score)

    def log_inverse(self, stops: Ints) -> Floats:
        """-log G just before the earlier of each row's time and the end of the window."""
        if self._maximum is None:
            return self._before
        rows = np.minimum(np.arange(len(self._before)), stops.repeat(self._sizes))
        return np.asarray(self._risk * self._before[rows])

    def add_influence(self, stops: Ints, derivative: Floats) -> None:
        """To the derivatives by each row's -log G, add what its weight does to the fit."""
        if self._maximum is None:
            return
        likelihood = self._maximum.likelihood
        later = np.append(np.cumsum((derivative * self._risk)[::-1])[::-1], 0.0)
        first = likelihood.sets.first
        stratum = self._bounds.searchsorted(first, side="right") - 1
        worth = (later[first] - later[self._bounds[stratum + 1]]) * (first < stops[stratum])
        direct, by_slopes = likelihood.hazard_derivatives(worth)
        by_slopes += dot(self._x.T, derivative * self.log_inverse(stops))
        derivative += direct + dot(self._scores.T, self._maximum.inverse @ by_slopes)

    @cached
    def _scores(self) -> Floats:
        assert self._maximum is not None
        return self._maximum.likelihood.scores(None)


@dataclass(eq=False)
class CoxCensoring(Censoring):
    fits: Sequence[_Fit]  # by group
    halving: Halving  # by the model's score
    bands: Bands | None = None
    remarks: tuple[Note, ...] = ()

    @classmethod
    def of(cls, formula: str, covariates: pl.DataFrame, cohort: Cohort) -> "CoxCensoring":
        from survacc.models.formulas.design import Design

        def matrix(rows: Ints) -> Floats:
            if not len(rows):
                return np.empty((0, 0))
            return Design.learn_with_matrix(formula, covariates[rows], intercept=False)[1]

        parts = np.split(cohort.rows, cohort.group_bounds[1:-1])
        fits = _fit_each(list(map(matrix, parts)), cohort)
        # Rows with equal terms may differ in their scores by round-off.
        ranks = dense_ranks(np.concatenate([fit.score for fit in fits]).round(9), cohort.bounds)
        return cls(fits, Halving.of(cohort, ranks, cohort.bounds[1:]))

    def __call__(self, window: Window) -> Window:
        bands = Bands.throughout(self.halving, window)
        remarks: tuple[Note, ...] = ()
        if window.has_end:
            remarks = misfit(window, _inverse(self._by_group(window.cohort, window.stops)), _MISFIT)
        return window.under(replace(self, bands=bands, remarks=remarks))

    @property
    def contents(self) -> Floats:
        return np.concatenate([fit.score for fit in self.fits])

    @property
    def for_pairs(self) -> Censoring | None:
        """Bands of the model's score, as a sweep cannot give each row a curve of its own."""
        return self.bands

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        groups = self._by_group(cohort, stops)

        def add(derivative: Floats) -> None:
            parts = np.split(derivative, cohort.group_bounds[1:-1])
            for (fit, own_stops), part in zip(groups, parts, strict=True):
                fit.add_influence(own_stops, part)

        return Weighting.of_rows(cohort, stops, _inverse(groups), add)

    def _by_group(self, cohort: Cohort, stops: Ints) -> list[tuple[_Fit, Ints]]:
        """Each group's model, with the stops counted from the group's first row."""
        fits = [*self.fits] * cohort.repeats
        group = cohort.per_stratum(np.arange(cohort.n_groups))
        own = np.split(stops - cohort.group_bounds[group], group.searchsorted(range(1, len(fits))))
        return list(zip(fits, own, strict=True))

    def take(self, positions: Ints, resample: Window) -> "CoxCensoring":
        assert self.bands is not None
        once, sizes = resample.cohort.once, [len(fit.matrix) for fit in self.fits]
        kept = np.split(positions[: len(once)], once.group_bounds[1:-1])
        starts = np.cumsum([0, *sizes])
        matrices = [fit.matrix[kept[g] - starts[g]] for g, fit in enumerate(self.fits)]
        bands = self.bands.take(positions, resample)
        return replace(self, fits=_fit_each(matrices, once), bands=bands)


def _inverse(groups: Sequence[tuple[_Fit, Ints]]) -> Floats:
    logs = np.concatenate([fit.log_inverse(stops) for fit, stops in groups])
    return np.asarray(np.exp(logs.clip(max=700)))


def _fit_each(matrices: Sequence[Floats], cohort: Cohort) -> list[_Fit]:
    return [_Fit(matrix, cohort.group(g)) for g, matrix in enumerate(matrices)]
