"""The times at which an incident AUC is taken, and who is at risk at each."""

from dataclasses import dataclass

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.window import Window
from survacc.numerics.arrays import CASE, COMPETING, Bools, Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.searching import search
from survacc.numerics.sums import take


@dataclass(frozen=True)
class EventTimes:
    """Times in each group's follow-up, as positions in a cohort without strata.

    At time q, rows `starts[q]:stops[q]` have an event. Of the rows in their order of entry, those
    before `entered[q]` have entered.
    """

    bounds: Ints  # group g has the times bounds[g]:bounds[g + 1], in order of time
    time: Floats
    starts: Ints
    stops: Ints
    entered: Ints

    @classmethod
    def of_cases(cls, window: Window) -> "EventTimes":
        """The times in the window at which there is a case."""
        cohort = window.cohort
        bounds = np.empty(cohort.n_groups + 1, np.int64)
        starts, stops = np.empty((2, window.n_events.sum() + 1), np.int32)
        _find_cases(cohort.bounds, window.stops, cohort.time, cohort.status, bounds, starts, stops)
        starts, stops = starts[: bounds[-1]], stops[: bounds[-1]]
        time = take(cohort.time, starts)
        return cls(bounds, time, starts, stops, _entered(cohort, bounds, time))

    @classmethod
    def at(cls, cohort: Cohort, bounds: Ints, time: Floats) -> "EventTimes":
        """The given times, which ascend in each group."""
        time, (starts, stops) = time.copy(), np.empty((2, len(time)), np.int32)
        rows = cohort.bounds, cohort.time, cohort.status
        _find_times(*rows, cohort.axis.tolerance, bounds, time, starts, stops)
        return cls(bounds, time, starts, stops, _entered(cohort, bounds, time))

    @property
    def sizes(self) -> Ints:
        """Times per group."""
        return self.bounds[1:] - self.bounds[:-1]

    @property
    def has_control(self) -> Bools:
        # Everyone who has left had entered, so the difference counts those who stay.
        return self.entered > self.stops

    @property
    def has_anyone_at_risk(self) -> Bools:
        return self.entered > self.starts

    def with_control(self) -> "EventTimes":
        kept = self.has_control
        if kept.all():
            return self
        bounds = self.bounds - np.searchsorted(np.flatnonzero(~kept), self.bounds)
        arrays = self.starts[kept], self.stops[kept], self.entered[kept]
        return EventTimes(bounds, self.time[kept], *arrays)

    def sum_over_cases(self, cohort: Cohort, values: Floats) -> Floats:
        """At each time, the sum of a value per row over the cases."""
        sums = np.empty(len(self.time))
        _sum_over_cases(self.starts, self.stops, cohort.status, values, sums)
        return sums


def _entered(cohort: Cohort, bounds: Ints, time: Floats) -> Ints:
    if cohort.entry is None:
        return cohort.bounds[1:].astype(np.int32).repeat(bounds[1:] - bounds[:-1])
    return search(cohort.bounds, cohort.entry.ascending, bounds, time, strict=False)


@kernel
def _find_cases(
    bounds: Ints,
    ends: Ints,
    time: Floats,
    status: Ints,
    time_bounds: Ints,
    starts: Ints,
    stops: Ints,
) -> None:
    """The times that have a case, up to row `ends[g]`. `starts` and `stops` need a spare place."""
    time_bounds[0] = 0
    count = np.uint64(0)
    for g in range(len(ends)):
        previous, is_open = -1.0, False
        for row in span(bounds[g], ends[g]):
            # Without branches, which would be mispredicted at every other row.
            is_new = time[row] != previous
            opens = is_new & (status[row] == CASE)
            is_open = (opens | (is_open & ~is_new)) & (status[row] <= COMPETING)
            starts[count] = row
            count += np.uint64(opens)
            stops[count - np.uint64(is_open)] = row + 1
            previous = time[row]
        time_bounds[g + 1] = count


@kernel
def _find_times(
    bounds: Ints,
    time: Floats,
    status: Ints,
    tolerance: float,
    time_bounds: Ints,
    at: Floats,
    starts: Ints,
    stops: Ints,
) -> None:
    """The rows with an event at each of `at`, which takes a row's time within round-off."""
    for g in range(len(bounds) - 1):
        row, end = bounds[g], bounds[g + 1]
        for q in range(time_bounds[g], time_bounds[g + 1]):
            while row < end and time[row] * (1 + tolerance) < at[q]:
                row += 1
            if row < end and time[row] <= at[q] * (1 + tolerance):
                at[q] = time[row]
            stop = row
            while stop < end and time[stop] == at[q] and status[stop] <= COMPETING:
                stop += 1
            starts[q], stops[q] = row, stop


@kernel
def _sum_over_cases(starts: Ints, stops: Ints, status: Ints, values: Floats, sums: Floats) -> None:
    """Σ values over the cases at each time."""
    for q in range(len(starts)):
        total = 0.0
        for row in span(starts[q], stops[q]):
            total += values[row] * (status[row] == CASE)
        sums[q] = total
