"""The times at which an incident AUC is taken, and who is at risk at each."""

from dataclasses import dataclass

import numpy as np

from survacc import kernels
from survacc.arrays import Bools, Floats, Ints
from survacc.inputs.cohort import Cohort
from survacc.scoring.window import Window


@dataclass(frozen=True)
class Moments:
    """Times in each group's follow-up, as positions in a cohort without strata.

    At moment q, rows `starts[q]:stops[q]` have an event. Of the rows in their order of entry, those
    before `entered[q]` have entered.
    """

    bounds: Ints  # group g has the moments bounds[g]:bounds[g + 1], in order of time
    time: Floats
    starts: Ints
    stops: Ints
    entered: Ints

    @classmethod
    def of_cases(cls, window: Window) -> "Moments":
        """The times in the window at which there is a case."""
        cohort = window.cohort
        bounds = np.empty(cohort.n_groups + 1, np.int64)
        starts, stops = np.empty((2, window.n_events.sum() + 1), np.int32)
        kernels.incident.find_cases(
            cohort.bounds, window.stops, cohort.time, cohort.status, bounds, starts, stops
        )
        starts, stops = starts[: bounds[-1]], stops[: bounds[-1]]
        time = kernels.sums.take(cohort.time, starts)
        return cls(bounds, time, starts, stops, _entered(cohort, bounds, time))

    @classmethod
    def at(cls, cohort: Cohort, bounds: Ints, time: Floats) -> "Moments":
        """The given times, which ascend in each group."""
        time, (starts, stops) = time.copy(), np.empty((2, len(time)), np.int32)
        kernels.incident.find_times(
            cohort.bounds, cohort.time, cohort.status, cohort.tolerance, bounds, time, starts, stops
        )
        return cls(bounds, time, starts, stops, _entered(cohort, bounds, time))

    @property
    def sizes(self) -> Ints:
        """Moments per group."""
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def has_control(self) -> Bools:
        # Everyone who has left had entered, so the difference counts those who stay.
        return self.entered > self.stops

    @property
    def has_anyone_at_risk(self) -> Bools:
        return self.entered > self.starts

    def with_control(self) -> "Moments":
        kept = self.has_control
        if kept.all():
            return self
        bounds = self.bounds - np.searchsorted(np.flatnonzero(~kept), self.bounds)
        arrays = self.starts[kept], self.stops[kept], self.entered[kept]
        return Moments(bounds, self.time[kept], *arrays)

    def sum_over_cases(self, cohort: Cohort, values: Floats) -> Floats:
        """At each moment, the sum of a value per row over the cases."""
        sums = np.empty(len(self.time))
        kernels.incident.sum_over_cases(self.starts, self.stops, cohort.status, values, sums)
        return sums


def _entered(cohort: Cohort, bounds: Ints, time: Floats) -> Ints:
    if cohort.entry is None:
        return cohort.bounds[1:].astype(np.int32).repeat(bounds[1:] - bounds[:-1])
    return kernels.follow_up.search(
        cohort.bounds, cohort.entry.ascending, bounds, time, strict=False
    )
