"""How a window's rows are weighted for those who are censored inside it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from survacc.data.censoring.kaplan_meier import NO_BANDS, add_influence
from survacc.data.cohort import Cohort
from survacc.data.notes import Note
from survacc.data.weighting import Curves, Weighting
from survacc.numerics.arrays import NO_FLOATS, Bools, Floats, Ints

if TYPE_CHECKING:
    from survacc.data.window import Window


class Censoring:
    # For the estimates that use the weights.
    remarks: tuple[Note, ...] = ()
    undefined = Note("", False)
    doubt: Floats | None = None  # as `Estimate.doubt`

    @property
    def contents(self) -> Floats | None:
        """A value per row, if rows that tie in time and prediction can differ in their weights."""
        return None

    @property
    def for_pairs(self) -> "Censoring | None":
        """What gives both rows of a pair their G at the case's time, if anything can."""
        return None

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        raise NotImplementedError

    def take(self, positions: Ints, resample: "Window") -> "Censoring":
        """The same for a resample of the rows."""
        return self


class KaplanMeierCensoring(Censoring):
    """The reverse Kaplan-Meier curve of each stratum. Its weights add up to the stratum's own."""

    @property
    def for_pairs(self) -> Censoring:
        return self

    def bands(self, cohort: Cohort) -> Ints:
        """Each row's band, or nothing."""
        return NO_BANDS

    def is_banded(self, cohort: Cohort) -> Bools:
        """Per group."""
        return np.zeros(cohort.n_groups, np.bool_)

    def curves(self, cohort: Cohort) -> Curves:
        return Curves(cohort.once.inverse_censoring, NO_BANDS, np.zeros(cohort.repeats, np.int64))

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        curves = self.curves(cohort)
        return Weighting.of_curves(
            cohort,
            stops,
            curves,
            lambda derivative: add_censoring(cohort, stops, curves.bands, derivative),
        )


def add_censoring(cohort: Cohort, stops: Ints, band: Ints, derivative: Floats) -> None:
    """To derivatives by log mass, add what each row does to its band's curve."""
    rows = cohort.status, cohort.weight, band, derivative, 1.0, NO_FLOATS
    add_influence(cohort.bounds, stops, *rows, derivative)


@dataclass(eq=False)
class KnownCensoring(Censoring):
    inverse: Floats  # 1 / G just before the earlier of each row's time and the end
    remarks: tuple[Note, ...] = ()

    @property
    def contents(self) -> Floats:
        return self.inverse

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        return Weighting.of_rows(cohort, stops, self.inverse)

    def take(self, positions: Ints, resample: "Window") -> Censoring:
        return KnownCensoring(self.inverse[positions])
