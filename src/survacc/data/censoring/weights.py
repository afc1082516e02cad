"""Censoring weights from one reverse Kaplan-Meier curve, or from a curve that the user gave."""

from dataclasses import dataclass

import numpy as np

from survacc.data.censoring.kaplan_meier import add_influence
from survacc.data.cohort import Cohort
from survacc.data.weighting import Weighting
from survacc.numerics.arrays import CASE, COMPETING, Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.threads import in_slices


class Censoring:
    """How a window's rows are weighted for those who are censored inside it."""

    keeps_total = True  # whether the weights add up to the cohort's weight

    @property
    def contents(self) -> Floats | None:
        """A value per row, if rows that tie in time can differ in their weights."""
        return None

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        raise NotImplementedError

    def take(self, positions: Ints) -> "Censoring":
        """The same for a resample of the rows."""
        return self


class OneCurve(Censoring):
    """The reverse Kaplan-Meier curve of each group."""

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        def add(derivative: Floats) -> None:
            rows = cohort.time, cohort.status, cohort.weight
            add_influence(cohort.bounds, stops, *rows, derivative, derivative)

        return Weighting(cohort, *weigh(cohort, stops, cohort.once.inverse_censoring, True), add)


@dataclass(eq=False)
class KnownCurve(Censoring):
    inverse: Floats  # 1 / G just before the earlier of each row's time and the end

    keeps_total = False

    @property
    def contents(self) -> Floats:
        return self.inverse

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        return Weighting(cohort, *weigh(cohort, stops, self.inverse, False))

    def take(self, positions: Ints) -> Censoring:
        return KnownCurve(self.inverse[positions])


def weigh(cohort: Cohort, stops: Ints, inverse: Floats, is_shared: bool) -> tuple[Floats, Ints]:
    """Each row's mass and case share."""
    mass, case_share = np.empty(len(cohort)), np.empty(len(cohort), np.uint8)
    rows = cohort.bounds, stops, cohort.once.status, inverse, is_shared

    def weigh_part(part: slice) -> None:
        _weigh(*rows, part.start, part.stop, mass, case_share)
        if cohort.is_weighted:
            mass[part] *= cohort.weight[part]

    in_slices(weigh_part, len(cohort))
    return mass, case_share


@kernel
def _weigh(
    bounds: Ints,
    stops: Ints,
    status: Ints,
    inverse: Floats,
    is_shared: bool,
    low: int,
    high: int,
    mass: Floats,
    case_share: Ints,
) -> None:
    """1 / G(min(time, end)-), or 0 if censored inside the window, for the rows `low:high`.

    Rows from `stops[g]` on outlast it. If G `is_shared`, the first of them has the value for all.
    `status` and `inverse` may be those of one repeat.
    """
    for g in range(len(bounds) - 1):
        start, end = max(bounds[g], low), min(bounds[g + 1], high)
        if start >= end:
            continue
        own, codes = inverse[start % len(inverse) :], status[start % len(status) :]
        masses, shares, inside = mass[start:end], case_share[start:end], max(stops[g] - start, 0)
        for i in span(0, min(inside, end - start)):
            masses[i] = own[i] * (codes[i] <= COMPETING)
            shares[i] = codes[i] == CASE
        at_end = inverse[stops[g] % len(inverse)]
        for i in span(inside, end - start):
            masses[i] = at_end if is_shared else own[i]
            shares[i] = 0
