"""How much each row counts as a case and as a control."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.numerics.arrays import Bools, Floats
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import centre


@dataclass(eq=False)
class Weighting:
    """A row weighs `mass * case_share` as a case, and the rest of `mass` as a control.

    Under censoring weights the share is 0 or 1, and those censored inside have no mass. It is then
    a uint8, since kernels would turn a product with a Boolean into a slow branch. Under model-based
    weights it is 1 - q.
    """

    cohort: Cohort
    mass: Floats
    case_share: np.ndarray
    # If G was estimated: adds to derivatives by log mass, in place, what each row does to G.
    add_censoring: Callable[[Floats], None] | None = None

    @property
    def cases(self) -> Floats:
        return np.asarray(self.mass * self.case_share)

    @property
    def controls(self) -> Floats:
        return np.asarray(self.mass * (1.0 - self.case_share))

    def influence(self, by_log_mass: Floats) -> Floats:
        """Each row's influence, in place of the estimate's derivatives by log mass."""
        if self.add_censoring is not None:
            self.add_censoring(by_log_mass)
        return by_log_mass

    def share(self, chosen: np.ndarray, among: Bools | bool, influence: bool) -> Statistic:
        """The mass of the chosen rows over that of the rows which they are among."""
        cohort, part, whole = self.cohort, self.mass * chosen, self.mass * among
        total = cohort.sum(whole)
        share = cohort.sum(part) / total
        if not influence:
            return Statistic(share)
        centre(cohort.group_bounds, whole, share, total, part)
        return Statistic(share, self.influence(part), cohort.sizes)

    def mean(self, terms: Floats, influence: bool) -> Statistic:
        """The sum of terms proportional to `mass`, over the total weight. Overwrites `terms`."""
        cohort = self.cohort
        mean = cohort.sum(terms) / cohort.total_weight
        if not influence:
            return Statistic(mean)
        centre(cohort.group_bounds, cohort.weight, mean, cohort.total_weight, self.influence(terms))
        return Statistic(mean, terms, cohort.sizes)


def plain_mean(cohort: Cohort, values: Floats, influence: bool) -> Statistic:
    """The weighted mean of a value that every row has, in which censoring has no part."""
    return Weighting(cohort, cohort.weight, np.empty(0)).mean(cohort.weight * values, influence)
