"""How much each row counts as a case and as a control."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from survacc.data.censoring.kaplan_meier import MAX_BANDS, NO_BANDS, inverse_at_stops
from survacc.data.cohort import Cohort
from survacc.numerics.arrays import CASE, COMPETING, NO_FLOATS, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.compiled import inner, kernel, span, vector_sum
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import centre
from survacc.numerics.threads import in_ranges

# What kernels make each row's weight from. In order:
# - the strata's bounds, and their stops
# - one repeat's status, and its weight (empty for none)
# - by stratum, what to add to a row's position to find it in the next two
# - 1 / G, and the band (empty for none)
# - by stratum and band, 1 / G at the stop (empty if each row has its own)
# - the case shares (empty unless they come from a model)
Masses: TypeAlias = tuple[Ints, Ints, Ints, Floats, Ints, Floats, Ints, Floats, Floats]
_NOT_SHARED = np.empty((0, 0))
# Adds to derivatives by log mass, in place, what each row does to G.
AddCensoring: TypeAlias = Callable[[Floats], None]
# Kernels take the masses this many rows at a time, so that they never leave the fastest cache.
CHUNK = 512


@dataclass(eq=False)
class Curves:
    """Censoring curves in one or more layouts, each as long as one repeat of the cohort."""

    inverse: Floats  # 1 / G just before each row
    band: Ints  # each row's, or nothing
    layout: Ints  # for each repeat of the window's cohort, which of these it takes

    @cached
    def bands(self) -> Ints:
        return self.by_row(self.band)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """`inverse` or `band`, for each row of the window's cohort."""
        if not len(values) or len(self.layout) == self.layout[-1] + 1:
            return values
        return values.reshape(self.layout[-1] + 1, -1)[self.layout].ravel()


class Weighting:
    """A row weighs `mass * case_share` as a case, and the rest of `mass` as a control.

    Under censoring weights the share is 0 or 1, and those censored inside have no mass. Under
    model-based weights it is 1 - q.
    """

    def __init__(self, cohort: Cohort, masses: Masses, add_censoring: AddCensoring | None) -> None:
        self.cohort, self.masses, self.add_censoring = cohort, masses, add_censoring

    @classmethod
    def of_curves(
        cls, cohort: Cohort, stops: Ints, curves: Curves, add_censoring: AddCensoring
    ) -> "Weighting":
        """Those of a band who outlast the window share their G."""
        inverse, band, shifts = curves.inverse, curves.band, np.empty_like(stops)
        at_stop = np.zeros((len(stops), MAX_BANDS if len(band) else 1))
        inverse_at_stops(cohort.bounds, stops, curves.layout, band, inverse, shifts, at_stop)
        own = shifts, inverse, band, at_stop, NO_FLOATS
        return cls(cohort, (cohort.bounds, stops, *_outcome(cohort), *own), add_censoring)

    @classmethod
    def of_rows(
        cls, cohort: Cohort, stops: Ints, inverse: Floats, add_censoring: AddCensoring | None = None
    ) -> "Weighting":
        """From each row's own 1 / G, just before the earlier of its time and the end."""
        own = np.zeros_like(stops), inverse, NO_BANDS, _NOT_SHARED, NO_FLOATS
        return cls(cohort, (cohort.bounds, stops, *_outcome(cohort), *own), add_censoring)

    @classmethod
    def of_shares(cls, cohort: Cohort, mass: Floats, case_share: Floats) -> "Weighting":
        mass = mass if mass.flags.writeable else np.array(mass)
        weighting = cls.of_rows(cohort, cohort.bounds[1:], mass)
        weighting.masses = (*weighting.masses[:-1], case_share)
        vars(weighting)["_rows"] = mass, case_share
        return weighting

    @property
    def mass(self) -> Floats:
        return self._rows[0]

    @property
    def case_share(self) -> Floats:
        return self._rows[1]

    @property
    def cases(self) -> Floats:
        return self.mass * self.case_share

    @property
    def controls(self) -> Floats:
        return self.mass * (1.0 - self.case_share)

    @cached
    def effective(self) -> tuple[Floats, Floats]:
        """Per group, Kish's effective numbers of cases and of controls."""
        cohort, sums = self.cohort, np.zeros((4, len(self.cohort.bounds) - 1))
        _add_squares(
            self.masses, NO_FLOATS if cohort.once.count is None else cohort.once.count, sums
        )
        cases, controls, of_cases, of_controls = map(cohort.pooled, sums)
        return np.fmax(cases**2 / of_cases, 0), np.fmax(controls**2 / of_controls, 0)

    @cached
    def typical_mass(self) -> Floats:
        """Per group, that of one of the effective cases and controls."""
        return np.asarray(self.cohort.sum(self.mass) / np.add(*self.effective))

    def influence(self, by_log_mass: Floats) -> Floats:
        """Each row's influence, in place of the estimate's derivatives by log mass."""
        if self.add_censoring is not None:
            self.add_censoring(by_log_mass)
        return by_log_mass

    def share(self, chosen: np.ndarray, among: Bools | bool, influence: bool) -> Statistic:
        """The mass of the chosen rows over that of the rows which they are among."""
        cohort, part = self.cohort, self.mass * chosen
        whole = self.mass if among is True else self.mass * among
        total = cohort.sum(whole)
        share = cohort.sum(part) / total
        if not influence:
            return Statistic(share)
        centre(cohort.group_bounds, whole, share, total, part)
        return Statistic(share, self.influence(part), cohort.sizes)

    def mean(self, terms: Floats, influence: bool, sums: Floats | None = None) -> Statistic:
        """The sum of terms proportional to `mass`, over the total weight. Overwrites `terms`."""
        return _mean(self.cohort, terms, self.influence if influence else None, sums)

    @cached
    def _rows(self) -> tuple[Floats, Floats]:
        mass, share = np.empty(len(self.cohort)), np.empty(len(self.cohort))
        in_ranges(_fill_all, len(mass), self.masses, mass, share)
        return mass, share


def _outcome(cohort: Cohort) -> tuple[Ints, Floats]:
    once = cohort.once
    return once.status, once.weight if once.is_weighted else NO_FLOATS


def plain_mean(cohort: Cohort, values: Floats, influence: bool) -> Statistic:
    """The weighted mean of a value that every row has, in which censoring has no part."""
    return _mean(cohort, cohort.weight * values, np.asarray if influence else None, None)


def _mean(
    cohort: Cohort, terms: Floats, influence: Callable[[Floats], Floats] | None, sums: Floats | None
) -> Statistic:
    mean = (cohort.sum(terms) if sums is None else sums) / cohort.total_weight
    if influence is None:
        return Statistic(mean)
    centre(cohort.group_bounds, cohort.weight, mean, cohort.total_weight, influence(terms))
    return Statistic(mean, terms, cohort.sizes)


@inner
def fill(masses: Masses, g: int, start: int, stop: int, mass: Floats, share: Floats) -> int:
    """Write the mass and case share of the rows `start:stop` of stratum g, from position 0 on.

    A mass is weight / G(min(time, end)-). Gives the number of leading rows that may be cases.
    """
    _, stops, status, weight, shifts, inverse, band, at_stop, shares = masses
    size, inside = stop - start, max(min(stops[g], stop) - start, 0)
    own, once = np.uint64(start + shifts[g]), np.uint64(start % len(status))
    if len(shares):
        for k in span(0, size):
            mass[k], share[k] = inverse[own + k], shares[own + k]
        return size
    for k in span(0, inside):
        mass[k] = inverse[own + k] * (status[once + k] <= COMPETING)
        share[k] = status[once + k] == CASE
    if len(band):
        for k in span(inside, size):
            mass[k], share[k] = at_stop[g, band[own + k]], 0.0
    else:
        at_end = at_stop[g, 0] if len(at_stop) else 0.0
        for k in span(inside, size):
            mass[k], share[k] = at_end if len(at_stop) else inverse[own + k], 0.0
    if len(weight):
        for k in span(0, size):
            mass[k] *= weight[once + k]
    return int(inside)


@kernel
def _fill_all(low: int, high: int, masses: Masses, mass: Floats, share: Floats) -> None:
    bounds = masses[0]
    for g in range(len(bounds) - 1):
        start, stop = max(bounds[g], low), min(bounds[g + 1], high)
        if start < stop:
            fill(masses, g, start, stop, mass[start:], share[start:])


@kernel
def _add_squares(masses: Masses, count: Floats, sums: Floats) -> None:
    bounds, mass, share, each = masses[0], np.empty(CHUNK), np.empty(CHUNK), np.empty(CHUNK)
    for g in range(len(bounds) - 1):
        for first in range(bounds[g], bounds[g + 1], CHUNK):
            size = min(CHUNK, bounds[g + 1] - first)
            fill(masses, g, first, first + size, mass, share)
            for k in range(size):
                each[k] = 1 / count[first % len(count) + k] if len(count) else 1.0
            found = _sums_and_squares(size, mass, share, each)
            for j in range(4):
                sums[j, g] += found[j]


@vector_sum
def _sums_and_squares(size: int, mass: Floats, share: Floats, each: Floats) -> tuple[float, ...]:
    cases = controls = of_cases = of_controls = 0.0
    for k in span(0, size):
        case, control = mass[k] * share[k], mass[k] * (1 - share[k])
        cases, of_cases = cases + case, of_cases + case * case * each[k]
        controls, of_controls = controls + control, of_controls + control * control * each[k]
    return cases, controls, of_cases, of_controls
