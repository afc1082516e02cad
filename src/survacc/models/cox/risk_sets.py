"""Sums over the rows at risk at each event time, and over the event times of each row.

With delayed entry they keep their rounding error, so that a large risk that enters and leaves again
costs the other rows no digits.
"""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import kernel, prefetch, read_only, span, upcoming
from survacc.numerics.sums import add_exactly, ones, take
from survacc.numerics.threads import in_slices, thread_map


class RiskSets:
    """The distinct event times of all strata, numbered in order.

    The cases of one time must stand together, and their risk set is the rows from the first on.
    `until[i]` is the last event time of row i's stratum up to its exit, and `since[i]` the last up
    to its entry. For none they hold -1, which points to a spare slot at the end of an array.
    """

    def __init__(self, cohort: Cohort, case: Bools) -> None:
        size, most = len(cohort), np.count_nonzero(case) + 1
        self.until, self.since = np.empty(size, np.int32), np.empty(0, np.int32)
        first, sizes, weight = np.empty(most, np.int64), np.zeros(most, np.int32), np.zeros(most)
        given = cohort.bounds, cohort.time, case, read_only(cohort.weight)
        count = _number_times(*given, self.until, first, sizes, weight)
        # For each event time: its first case, how many rows are cases, and their total weight.
        self.first, self.sizes, self.weight = first[:count], sizes[:count], weight[:count]
        self.bounds, self.subjects = self.first.searchsorted(cohort.bounds), self.sizes
        if cohort.count is not None and count:
            self.subjects = np.add.reduceat(cohort.count * case, self.first)
        # The changes to the risk set: without delayed entry, these are just the rows' exits.
        self._changes, self._signs = (cohort.bounds, self.until), np.empty(0, np.int8)
        self._rows: Ints | None = None
        if cohort.entry is not None:
            self._add_entries(cohort.bounds, cohort.entry.rows, cohort.entry.positions)

    def _add_entries(self, bounds: Ints, entering: Ints, first_met: Ints) -> None:
        """List each row a second time, at its entry and with the sign -1."""
        size, before = len(entering), np.append(np.int32(-1), self.until)
        before[bounds] = -1
        self._signs, entries = np.ones(2 * size, np.int8), first_met + np.arange(size)
        self._signs[entries] = -1
        exits, (rows, until) = np.flatnonzero(self._signs > 0), np.empty((2, 2 * size), np.int32)
        self.since = np.empty(size, np.int32)
        rows[exits], rows[entries], until[exits] = np.arange(size), entering, self.until
        until[entries] = self.since[entering] = take(before, first_met)
        self._changes, self._rows = (2 * bounds, until), rows

    def arrange(self, x: Floats) -> Floats:
        """Terms by rows, in the order of the changes."""
        if self._rows is None:
            return x
        arranged = np.empty((len(x), len(self._rows)))
        for values, out in zip(x, arranged, strict=True):
            take(values, self._rows, out)
        return arranged

    def totals(self, risk: Floats) -> Floats:
        """For each event time, the sum of the `arrange`d risks of those at risk."""
        sums = np.empty(len(self.first) + 1)
        _sum_at_risk(*self._changes, self._signs, risk, ones(len(risk)), sums)
        return sums[:-1]

    def means(self, risk: Floats, x: Floats, totals: Floats) -> Floats:
        """Terms by event times: the mean of x, weighted by risk. Both are `arrange`d."""
        means, scale = np.empty((len(x), len(totals))), 1 / totals

        def sweep(terms: slice) -> None:
            _means(*self._changes, self._signs, risk, x[terms], scale, means[terms])

        list(thread_map(sweep, term_slices(x), rows=x.size))
        return means

    def cumulative(self, steps: Floats) -> Floats:
        """For each event time, the sum of its stratum's steps so far, and that sum's error."""
        sums = np.zeros((len(steps) + 1, 2))
        _cumulate(self.bounds, steps, sums)
        return sums

    def accumulate(self, steps: Floats, risk: Floats) -> Floats:
        """For each row, its risk times the sum of the steps of the times at which it is at risk."""
        sums, out = self.cumulative(steps), np.empty(len(risk))
        rows: tuple[np.ndarray, ...] = self.since, self.until, risk, out
        in_slices(lambda part: _sum_between(sums, *(x[part] for x in rows)), len(out))
        return out

    def add_influence(
        self, risk: Floats, x: Floats, steps: Floats, means: Floats, out: Floats
    ) -> None:
        """Add to the score residuals what comes from estimating the risk sets: here, nothing."""


def term_slices(x: Floats) -> list[slice]:
    """The terms in parts that are each worth a thread."""
    step = 100_000 // max(x.shape[1], 1) + 1
    return [slice(j, j + step) for j in range(0, len(x), step)]


@kernel
def _number_times(
    bounds: Ints,
    time: Floats,
    case: Bools,
    weight: Floats,
    until: Ints,
    first: Ints,
    sizes: Ints,
    event_weight: Floats,
) -> int:
    count = 0
    for stratum in range(len(bounds) - 1):
        before, latest = count, np.nan
        # Whether a row is a case cannot be foreseen, so this loop does not branch on it.
        for i in span(bounds[stratum], bounds[stratum + 1]):
            first[count] = i
            count += case[i] & (time[i] != latest)
            latest = time[i] if case[i] else latest
            until[i] = count - 1 if count > before else -1
            sizes[until[i]] += case[i]
            event_weight[until[i]] += case[i] * weight[i]
    return count


@kernel
def _sum_at_risk(
    bounds: Ints, until: Ints, signs: Ints, risk: Floats, x: Floats, out: Floats
) -> None:
    """Sweep back in time. The last sum that an event time is given is that from its first case."""
    for stratum in range(len(bounds) - 1):
        total = error = 0.0
        for signed in range(bounds[stratum + 1] - 1, bounds[stratum] - 1, -1):
            i = np.uint64(signed)  # spares the test for a negative index
            if len(signs):
                total, error = add_exactly(total, error, signs[i] * risk[i] * x[i])
            else:
                total += risk[i] * x[i]
            out[until[i]] = total + error


@kernel
def _means(
    bounds: Ints, until: Ints, signs: Ints, risk: Floats, x: Floats, scale: Floats, out: Floats
) -> None:
    sums = np.empty(len(scale) + 1)
    for j in range(len(x)):
        _sum_at_risk(bounds, until, signs, risk, x[j], sums)
        for k in range(len(scale)):
            out[j, k] = sums[k] * scale[k]


@kernel
def _cumulate(bounds: Ints, steps: Floats, out: Floats) -> None:
    for stratum in range(len(bounds) - 1):
        total = error = 0.0
        for k in span(bounds[stratum], bounds[stratum + 1]):
            total, error = add_exactly(total, error, steps[k])
            out[k, 0], out[k, 1] = total, error


@kernel
def _sum_between(sums: Floats, since: Ints, until: Ints, risk: Floats, out: Floats) -> None:
    flat = sums.reshape(-1)
    for i in range(len(until)):
        start, end = -1, until[i]
        if len(since):
            prefetch(flat, 2 * upcoming(since, i))
            start = since[i]
        out[i] = risk[i] * ((sums[end, 0] - sums[start, 0]) + (sums[end, 1] - sums[start, 1]))
