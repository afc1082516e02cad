"""Censoring weights from one reverse Kaplan-Meier curve, or from a curve that the user gave."""

from dataclasses import dataclass

from survacc.data.censoring.kaplan_meier import add_influence
from survacc.data.cohort import Cohort
from survacc.data.weighting import Weighting
from survacc.numerics.arrays import Floats, Ints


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

        return Weighting(cohort, stops, cohort.once.inverse_censoring, True, add)


@dataclass(eq=False)
class KnownCurve(Censoring):
    inverse: Floats  # 1 / G just before the earlier of each row's time and the end

    keeps_total = False

    @property
    def contents(self) -> Floats:
        return self.inverse

    def weighting(self, cohort: Cohort, stops: Ints) -> Weighting:
        return Weighting(cohort, stops, self.inverse)

    def take(self, positions: Ints) -> Censoring:
        return KnownCurve(self.inverse[positions])
