"""How much each row counts as a case and as a control."""

from dataclasses import dataclass

import numpy as np

from survacc import kernels
from survacc.arrays import Bools, Floats, Ints
from survacc.inputs.cohort import Cohort
from survacc.scoring.statistic import Statistic
from survacc.threads import in_slices


@dataclass(frozen=True, eq=False)
class Weighting:
    """A row weighs `mass * is_case` as a case and the rest of `mass` as a control.

    Under censoring weights `is_case` is Boolean, and those censored inside have no mass. Under
    model-based weights it is 1 - q.
    """

    cohort: Cohort
    mass: Floats
    is_case: Bools | Floats
    estimated_until: Ints | None = None  # the window's stops, if G was estimated from the cohort

    @classmethod
    def by_censoring(cls, cohort: Cohort, stops: Ints, known: Floats | None = None) -> "Weighting":
        mass, is_case = np.empty(len(cohort)), np.empty(len(cohort), np.bool_)
        inverse = cohort.inverse_censoring if known is None else known
        rows = cohort.bounds, stops, cohort.status, inverse, known is None

        def weigh(part: slice) -> None:
            kernels.censoring.weigh(*rows, part.start, part.stop, mass, is_case)
            if cohort.is_weighted:
                mass[part] *= cohort.weight[part]

        in_slices(weigh, len(cohort))
        return cls(cohort, mass, is_case, stops if known is None else None)

    @property
    def case_share(self) -> np.ndarray:
        """`is_case` for kernels, which would turn a product with a Boolean into a slow branch."""
        return self.is_case.view(np.uint8) if self.is_case.dtype == np.bool_ else self.is_case

    @property
    def cases(self) -> Floats:
        return self.mass * self.is_case

    @property
    def controls(self) -> Floats:
        return self.mass * (1.0 - self.is_case)

    def with_censoring(self, exposure: Floats) -> Floats:
        """Each row's influence, from its mass times the estimate's derivative by that mass.

        It adds what the row does to G, in place.
        """
        if self.estimated_until is not None:
            self.cohort.add_censoring_influence(self.estimated_until, exposure, exposure)
        return exposure

    def share(self, chosen: Bools | Floats, among: Bools | bool, influence: bool) -> Statistic:
        """The mass of the chosen rows over that of the rows which they are among."""
        cohort, part, whole = self.cohort, self.mass * chosen, self.mass * among
        total = cohort.sum(whole)
        share = cohort.sum(part) / total
        if not influence:
            return Statistic(share)
        kernels.sums.centre(cohort.group_bounds, whole, share, total, part)
        return Statistic(share, self.with_censoring(part), cohort.sizes)

    def mean(self, terms: Floats, influence: bool) -> Statistic:
        """The sum of terms proportional to `mass`, over the total weight. Overwrites `terms`."""
        cohort = self.cohort
        mean = cohort.sum(terms) / cohort.total_weight
        if not influence:
            return Statistic(mean)
        kernels.sums.centre(
            cohort.group_bounds,
            cohort.weight,
            mean,
            cohort.total_weight,
            self.with_censoring(terms),
        )
        return Statistic(mean, terms, cohort.sizes)
