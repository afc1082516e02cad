"""One prediction for the rows of a cohort."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survacc import kernels
from survacc.arrays import Floats, Ints
from survacc.caching import cached


@dataclass(eq=False)
class Scores:
    """Checked predictions in the cohort's order."""

    bounds: Ints  # of the cohort's strata, within which scores are ranked
    is_survival: bool
    _values: Floats | None
    _ranks: Ints | None = None
    precision: type[np.floating[Any]] = np.float64  # of the column that the values came from

    @property
    def as_given(self) -> Floats:
        """`survival` if that is what was passed, or else `risk`."""
        assert self._values is not None, "the job asked for ranks alone"
        return self._values

    @cached
    def risk(self) -> Floats:
        """Higher means sooner. A probability, if that is what the job reads."""
        return 1 - self.as_given if self.is_survival else self.as_given

    @property
    def survival(self) -> Floats:
        """1 - risk, without the loss of digits where it was given as such."""
        return self.as_given if self.is_survival else 1 - self.as_given

    @property
    def cumulative_hazard(self) -> Floats:
        """-log(1 - risk), without the loss of digits."""
        return -(np.log(self.survival) if self.is_survival else np.log1p(-self.risk))

    def edges(self, thresholds: Floats) -> Floats:
        """The greatest risks that do not exceed the thresholds, round-off aside.

        Neither 1 - 0.7 nor a Float32 0.3 is above 0.3.
        """
        if self.is_survival:
            return thresholds + (float(np.finfo(self.precision).eps) / 4 + np.finfo(np.float64).eps)
        return np.maximum(thresholds, thresholds.astype(self.precision))

    @property
    def ranks(self) -> Ints:
        """Ranks of the risk (int32), from 0 in each stratum. A subset of rows leaves gaps."""
        if self._ranks is None:
            # 1 - S would round tiny chances of survival into ties.
            self._ranks = kernels.sorting.dense_ranks(self.as_given, self.bounds, self.is_survival)
        return self._ranks

    @cached
    def n_ranks(self) -> int:
        """One more than the highest rank."""
        return int(self.ranks.max(initial=0)) + 1

    @property
    def ordering(self) -> Ints | Floats:
        """Numbers in the order of the risk, whichever are at hand."""
        return self.risk if self._ranks is None else self._ranks

    def take(self, positions: Ints, bounds: Ints) -> "Scores":
        """The scores of some rows, for the cohort of those rows."""
        values, ranks = (
            x if x is None else kernels.sums.take(x, positions) for x in (self._values, self._ranks)
        )
        return Scores(bounds, self.is_survival, values, ranks, self.precision)
