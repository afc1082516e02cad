"""The baseline cumulative hazard of a Cox model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.errors import InputError
from survacc.models.cox.sweeps import read_steps
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.sorting import sort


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
        tolerance = max(tolerance, self.tolerance)
        strata = len(self.last_times)
        if len(time) > strata and time.min() == time.max():
            each = np.arange(strata, dtype=np.int32)
            return self.at(np.full(strata, time[0]), each, tolerance).take(stratum)
        covered = ~(np.isnan(time) | self.is_past(time, stratum, tolerance))
        reach = np.where(covered & (time >= 0), time * (1 + tolerance), -1)
        order, ordered = sort(reach)
        starts, passed = self.bounds[:-1], np.empty(len(time), dtype=np.int64)
        read_steps(self.bounds[1:], self.times, order, stratum, ordered, starts.copy(), passed)
        nothing = -np.inf if self.is_log else 0.0
        hazard = np.where(passed > starts.take(stratum), self.hazard.take(passed - 1), nothing)
        return np.where(covered, hazard, np.nan)

    def log_gain(self, earlier: Floats | None, later: Floats) -> Floats:
        """The log of the hazard between two results of `at`. None is the start of follow-up."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.is_log:
                return np.log(later if earlier is None else later - earlier)
            if earlier is None:
                return later
            return np.where(later == earlier, -np.inf, later + np.log(-np.expm1(earlier - later)))
