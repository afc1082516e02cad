"""One prediction for the rows of a cohort."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from survacc.data.whole_curve import WholeCurve
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.sorting import dense_ranks
from survacc.numerics.sums import count_ranks, take, tiled


@dataclass(eq=False)
class Scores:
    """Checked predictions in the cohort's order."""

    bounds: Ints  # of the cohort's strata, within which scores are ranked
    is_survival: bool
    _values: Floats | None
    _ranks: Ints | None = None
    precision: type[np.floating[Any]] = np.float64  # of the column that the values came from
    curve: WholeCurve | None = None  # for a metric that reads whole curves
    repeats: int = 1  # how often the values and ranks are repeated
    upper: Floats | None = None  # for a metric that reads a range for each row, where it ends

    @cached
    def as_given(self) -> Floats:
        """`survival` if that is what was passed, or else `risk`."""
        assert self._values is not None, "the metric asked for ranks alone"
        return tiled(self._values, self.repeats)

    @cached
    def risk(self) -> Floats:
        """Higher means sooner. A probability, if that is what the metric reads."""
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

    @cached
    def ranks(self) -> Ints:
        """Ranks of the risk (int32), from 0 in each stratum. A subset of rows leaves gaps."""
        return tiled(self.ranks_once, self.repeats)

    @property
    def ranks_once(self) -> Ints:
        """`ranks`, or if every repeat of the cohort has the same, those of one."""
        if self._ranks is None:
            bounds = self.bounds[: (len(self.bounds) - 1) // self.repeats + 1]
            assert self._values is not None
            # 1 - S would round tiny chances of survival into ties.
            self._ranks = dense_ranks(self._values, bounds, self.is_survival)
        return self._ranks

    @property
    def is_ranked(self) -> bool:
        return self._ranks is not None

    @cached
    def n_ranks(self) -> int:
        """One more than the highest rank."""
        return count_ranks(self.ranks_once)

    @property
    def ordering(self) -> Ints | Floats:
        """Numbers in the order of the risk, whichever are at hand."""
        return self.risk if self._ranks is None else self.ranks

    def as_needed(self, reads: str) -> "Scores":
        """Without the values, which take memory, if the metric reads only ranks."""
        return Scores(self.bounds, self.is_survival, None, self.ranks) if reads == "ranks" else self

    def take(self, positions: Ints, bounds: Ints) -> "Scores":
        """The scores of some rows, for the cohort of those rows."""
        once = positions[: len(positions) // self.repeats]
        own = self._values, self._ranks, self.upper
        values, ranks, upper = (x if x is None else take(x, once) for x in own)
        return replace(self, bounds=bounds, _values=values, _ranks=ranks, upper=upper)

    def repeated(self, repeats: int, bounds: Ints) -> "Scores":
        """The same scores for each of several windows."""
        if repeats == 1:
            return self
        own = self._values, self._ranks, self.precision, self.curve
        return Scores(bounds, self.is_survival, *own, repeats)
