"""The baseline cumulative hazard of a Cox model."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from survacc.data.groups import Groups
from survacc.data.times import TimeAxis
from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.searching import search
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
    is_linear: bool = False  # between its times, as a published one is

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
        bounds = Groups(stratum, len(self.last_times)).bounds(len(time))
        passed = np.empty_like(order)
        passed[order] = search(self.bounds, self.times, bounds, keys, strict=True)
        has_step, nothing = passed > self.bounds.take(stratum), -np.inf if self.is_log else 0.0
        hazard = np.where(has_step, self.hazard.take(passed - 1), nothing)
        if self.is_linear:
            self._check_begun(time[covered & ~has_step])
            inside = np.flatnonzero(has_step & (passed < self.bounds.take(stratum + 1)))
            k = passed[inside]
            slope = (self.hazard[k] - self.hazard[k - 1]) / (self.times[k] - self.times[k - 1])
            hazard[inside] += slope * np.maximum(time[inside] - self.times[k - 1], 0)
        return np.where(covered, hazard, np.nan)

    def _check_begun(self, early: Floats) -> None:
        if (early > 0).any():
            time = TimeAxis(unit="us" if self.is_duration else None).text(early.max())
            raise InputError(
                f"The published `baseline` says nothing of time {time}, which is before its first. "
                "Add the paper's figure for it or, to assume a constant hazard until the first "
                "time, add time 0 with survival 1."
            )

    def by_stratum(self, times: Floats, tolerance: float) -> Floats:
        """`hazard` by time and stratum."""
        each = np.tile(np.arange(len(self.last_times), dtype=np.int32), len(times))
        found = self._search(times.repeat(len(self.last_times)), each, tolerance)
        return found.reshape(len(times), -1)

    def points(self) -> tuple[Ints, Floats]:
        """The strata and times at which the hazard starts, steps or ends."""
        strata = np.arange(len(self.last_times), dtype=np.int32)
        stratum = np.concatenate([strata, strata.repeat(np.diff(self.bounds)), strata])
        time = np.concatenate([np.zeros(len(strata)), self.times, self.last_times])
        rows = pl.DataFrame({"stratum": stratum, "time": time})[self.is_linear * len(strata) :]
        stratum, time = map(pl.Series.to_numpy, rows.unique().sort(pl.all()))
        return stratum.copy(), time

    def log_steps(self) -> Floats:
        """The log of each step of the hazard."""
        earlier = np.append(0, self.hazard)
        earlier[self.bounds] = -np.inf if self.is_log else 0
        return self.log_gain(earlier[:-1], self.hazard)

    def log_gain(self, earlier: Floats | None, later: Floats) -> Floats:
        """The log of the hazard between two results of `at`. None is the start of follow-up."""
        with np.errstate(divide="ignore", invalid="ignore"):
            if not self.is_log:
                return np.log(later if earlier is None else later - earlier)
            if earlier is None:
                return later
            return np.where(later == earlier, -np.inf, later + np.log(-np.expm1(earlier - later)))
