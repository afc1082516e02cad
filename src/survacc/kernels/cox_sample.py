"""The rows of a Cox fit, and which of them are at risk at each event."""

from dataclasses import dataclass

import numpy as np

from survacc.arrays import Bools, Floats, Ints
from survacc.kernels import cox_sweeps
from survacc.threads import in_slices


@dataclass(frozen=True)
class Sample:
    """Rows in order of stratum, time and status."""

    matrix: Floats  # rows by terms, in any order
    rows: Ints  # where each row stands in the matrix
    bounds: Ints
    time: Floats
    case: Bools
    weight: Floats
    # With delayed entry: the rows in the order that they enter, and the first row that each meets.
    entries: tuple[Ints, Ints] | None

    def thinned(self, step: int) -> "Sample":
        """One row in every `step`."""
        rows, case = self.rows[::step].copy(), self.case[::step].copy()
        time, weight = self.time[::step].copy(), self.weight[::step].copy()
        entries = None
        if self.entries is not None:
            entering, meets = np.empty((2, len(rows)), np.int32)
            cox_sweeps.thin_entries(*self.entries, step, entering, meets)
            entries = entering, meets
        return Sample(self.matrix, rows, -(-self.bounds // step), time, case, weight, entries)


@dataclass(frozen=True)
class RiskSets:
    """The arrays that `cox_sweeps` describes: by row, and by change to the risk set.

    Without late entry the changes are just the rows. With it, each row that misses an event is
    listed a second time, at its entry.
    """

    since: Ints
    until: Ints
    ties: Ints
    changes: tuple[Ints, Ints, Ints]  # their bounds, `until` and `ties`
    signs: Ints
    rows: Ints | None  # of the changes

    @classmethod
    def of(cls, sample: Sample, events: Ints) -> "RiskSets":
        bounds, size = sample.bounds, len(sample.rows)
        until, ties = np.empty(size, np.int32), np.empty((len(events) // 2, 3), np.int64)
        ties = ties[: cox_sweeps.number_events(bounds, sample.time, sample.case, until, ties)]
        if sample.entries is None:
            return cls(until[:0], until, ties, (bounds, until, ties), np.ones(size, np.int8), None)

        entering, meets = sample.entries

        def entered_by(rows: Ints) -> Ints:
            return np.searchsorted(meets, rows.astype(meets.dtype), side="right")

        first_events = np.append(events, size)[np.searchsorted(events, bounds[:-1])]
        lates = np.minimum(entered_by(first_events), bounds[1:])
        added = np.append(0, (bounds[1:] - lates).cumsum())
        since, signs = np.full(size, -1, np.int32), np.ones(size + added[-1], np.int8)
        rows, last_events = np.empty((2, len(signs)), np.int32)
        cox_sweeps.list_changes(
            bounds, lates, entering, meets, until, since, rows, signs, last_events
        )
        moved, stratum = ties.copy(), np.searchsorted(bounds, ties[:, 0], side="right") - 1
        moved[:, 0] += added[stratum] + entered_by(ties[:, 0]) - lates[stratum]
        return cls(since, until, ties, (bounds + added, last_events, moved), signs, rows)

    def signed(self, x: Floats) -> Floats:
        """Terms by changes, times their signs, from terms by rows."""
        if (rows := self.rows) is None:
            return x
        out = np.empty((len(x), len(rows)))

        def take(part: slice) -> None:
            for values, taken in zip(x, out, strict=True):
                cox_sweeps.take_signed(values, rows[part], self.signs[part], taken[part])

        in_slices(take, len(rows))
        return out
