"""The baseline cumulative hazard of a Cox model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data.groups import Groups
from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.searching import search
from survacc.numerics.sorting import sort

# exp of a score is kept finite, so that its product with a hazard of 0 is 0.
_MAX_EXPONENT = 709.0


@dataclass(frozen=True)
class Baseline:
    """A right-continuous step function per stratum, which stops with that stratum's follow-up.

    The fields' names are those of the stored format.
    """

    bounds: Ints  # stratum s has the steps bounds[s]:bounds[s + 1]
    times: Floats
    hazard: Floats
    last_times: Floats
    tolerance: float
    is_duration: bool
    is_log: bool = False  # `hazard` holds logs, as floats cannot hold the hazard itself

    def check_unit(self, dtype: pl.DataType) -> None:
        if (dtype == pl.Duration) != self.is_duration and dtype != pl.Null:
            kind = "Durations" if self.is_duration else "plain numbers"
            raise InputError(
                f"The model was fitted to times that are {kind}, and its curve was given a time of "
                f"type {dtype}. Give times in the form and unit of the training rows."
            )

    def is_past(self, time: Floats, stratum: Ints, tolerance: float) -> Bools:
        """Whether each time lies after its stratum's follow-up, by more than round-off."""
        return time > self.last_times.take(stratum) * (1 + max(tolerance, self.tolerance))

    def at(self, time: Floats, stratum: Ints, tolerance: float) -> Floats:
        """`hazard` for each row. NaN where the time is NaN or past follow-up."""
        if len(time) and time.min() == time.max():
            return self.by_stratum(time[:1], tolerance).take(stratum)
        return self._search(time, stratum, tolerance)

    def _search(self, time: Floats, stratum: Ints, tolerance: float) -> Floats:
        covered = ~(np.isnan(time) | self.is_past(time, stratum, tolerance))
        keys = np.where(covered & (time >= 0), time * (1 + max(tolerance, self.tolerance)), -1)
        order, keys = sort(keys, stratum)
        bounds, passed = (
            Groups(stratum, len(self.last_times)).bounds(len(time)),
            np.empty_like(order),
        )
        passed[order] = search(self.bounds, self.times, bounds, keys, strict=True)
        nothing = -np.inf if self.is_log else 0.0
        hazard = np.where(passed > self.bounds.take(stratum), self.hazard.take(passed - 1), nothing)
        return np.where(covered, hazard, np.nan)

    def by_stratum(self, times: Floats, tolerance: float) -> Floats:
        """`hazard` by time and stratum."""
        each = np.tile(np.arange(len(self.last_times), dtype=np.int32), len(times))
        return self._search(times.repeat(len(self.last_times)), each, tolerance).reshape(
            len(times), -1
        )

    def ratio(self, score: Floats) -> Floats:
        """The hazard ratio, or its log if `hazard` holds logs."""
        return score if self.is_log else np.exp(np.minimum(score, _MAX_EXPONENT))

    def survival(self, ratio: Floats, hazard: Floats) -> Floats:
        with np.errstate(over="ignore"):
            own = -np.exp(ratio + hazard) if self.is_log else ratio * -hazard
        return np.exp(own, out=own)

    def log_gain(self, earlier: Floats | None, later: Floats) -> Floats:
        """The log of the hazard between two results of `at`. None is the start of follow-up."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.is_log:
                return np.log(later if earlier is None else later - earlier)
            if earlier is None:
                return later
            return np.where(later == earlier, -np.inf, later + np.log(-np.expm1(earlier - later)))
