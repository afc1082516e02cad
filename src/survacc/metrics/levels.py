"""The distinct values of a prediction."""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.scores import Scores
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.sums import examples, sums_by


class Levels:
    """Each group's distinct predictions in ascending order of risk, group after group.

    A resample keeps the original ranks, so some of its levels have no rows.
    """

    def __init__(self, cohort: Cohort, scores: Scores) -> None:
        ranks, is_filled = scores.ranks, cohort.sizes > 0
        self.sizes = np.zeros(cohort.n_groups, np.int64)
        self.sizes[is_filled] = np.maximum.reduceat(ranks, cohort.group_bounds[:-1][is_filled]) + 1
        self.bounds: Ints = np.append(0, self.sizes.cumsum())
        self.of_row = ranks
        if cohort.n_groups > 1:
            self.of_row = ranks + cohort.per_row(self.bounds[:-1].astype(np.int32))

    def __len__(self) -> int:
        return int(self.bounds[-1])

    def sum(self, values: Floats) -> Floats:
        """Per level, the sum of a value per row."""
        return sums_by(self.of_row, values, len(self))

    @cached
    def examples(self) -> Ints:
        """One row of each level that has any."""
        return examples(self.of_row, len(self))
