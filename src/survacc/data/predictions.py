"""Predictions as the core reads them: a value per row, or a curve."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from survacc.data import checks
from survacc.data.cohort import Cohort
from survacc.data.curves import CurveValues
from survacc.data.groups import Groups
from survacc.data.scores import Scores
from survacc.numerics.arrays import EXACT_FLOATS, NO_FLOATS, Floats, Ints
from survacc.numerics.sorting import dense_ranks
from survacc.numerics.sums import has_nan, take

# What a metric needs of a prediction. "scores" are on any scale, and "curves" are whole.
Reads: TypeAlias = Literal["ranks", "scores", "probabilities", "log hazards", "times", "curves"]

_NARROW: dict[type, Any] = {pl.Float32: np.float32, pl.Float16: np.float16}


@dataclass(eq=False)
class ColumnValues:
    """A value for each row of the frame, with NaN for null. Only a cohort's rows are checked."""

    label: str
    values: Floats
    precision: type[np.floating[Any]] = np.float64
    exact_order: Floats | None = None  # where floats would merge different values
    ranks: Ints | None = None  # of all rows, if `rank_ahead` found them
    is_read_once: bool = False  # if so, it can then let go of its memory

    @classmethod
    def of(cls, series: pl.Series, label: str) -> "ColumnValues":
        values, dtype, exact = checks.as_floats(series, label), series.dtype, None
        if type(dtype) is pl.Decimal or (
            dtype.is_integer() and np.fmax.reduce(np.abs(values), initial=0) >= EXACT_FLOATS
        ):
            exact = checks.as_floats(series.rank("dense"), label)
        return cls(label, values, _NARROW.get(type(dtype), np.float64), exact)

    def rank_ahead(self, groups: Groups, reads: Reads, is_survival: bool) -> None:
        """Rank in the frame's order, without waiting for the cohort, and for any landmark."""
        keys = self.values if self.exact_order is None else self.exact_order
        is_bounded = is_survival or reads == "probabilities"
        if checks.are_probabilities(self.values) if is_bounded else not has_nan(keys):
            self.ranks = dense_ranks(keys, groups.bounds(len(keys)), is_survival, groups.codes)

    def scores(self, cohort: Cohort, reads: Reads, is_survival: bool) -> Scores:
        assert len(self.values) or not len(cohort), "it has let go of its values"
        given = self.values
        # Without some of the rows the ranks have gaps, which would pass for distinct scores.
        has_ranks = self.ranks is not None and (reads != "scores" or len(cohort) == len(given))
        ranks = take(self.ranks, cohort.rows) if self.ranks is not None and has_ranks else None
        if self.is_read_once:
            self.values, self.ranks = NO_FLOATS, None
        if reads == "ranks" and ranks is not None:
            return Scores(cohort.bounds, is_survival, None, ranks)
        values = take(given, cohort.rows)
        if reads == "probabilities":
            remedy = "Pass the predicted probability for the window, or a curve."
            values = checks.check_probabilities(values, self.label, remedy)
        elif is_survival:
            remedy = "If it is a score in which higher means later, pass its negative as `risk=`."
            values = checks.check_probabilities(values, self.label, remedy)
        elif reads == "log hazards":
            checks.check_finite(values, self.label)
        else:
            checks.check_not_nan(values, self.label)
            if ranks is None and self.exact_order is not None:
                ranks = dense_ranks(take(self.exact_order, cohort.rows), cohort.bounds)
        return Scores(cohort.bounds, is_survival, values, ranks, self.precision).as_needed(reads)


@dataclass(eq=False)
class Prediction:
    """One prediction, and the source of its model-based weights if that is not itself."""

    is_survival: bool
    source: ColumnValues | CurveValues
    after_censoring: ColumnValues | CurveValues | None = None
