"""The rows of a Cox fit, and which of them are at risk at each event."""

from dataclasses import dataclass

import numpy as np

from survacc.models.cox import sweeps
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.threads import in_slices, thread_map

_MIN_CHANGES_TO_HALVE = 200_000
# Huge risks end early, so a sweep back in time meets them last. Met first, they would swamp even
# the rounding error that a sum carries along.
_MAX_SPREAD_TO_HALVE = 36.0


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
            sweeps.thin_entries(*self.entries, step, entering, meets)
            entries = entering, meets
        return Sample(self.matrix, rows, -(-self.bounds // step), time, case, weight, entries)


@dataclass(frozen=True)
class RiskSets:
    """The arrays that `sweeps` describes: by row, and by change to the risk set.

    Without late entry the changes are just the rows. With it, each row is also listed at its entry.
    """

    since: Ints
    until: Ints
    ties: Ints
    change_bounds: Ints
    change_until: Ints
    change_ties: Ints
    signs: Ints
    rows: Ints | None  # of the changes

    @classmethod
    def of(cls, sample: Sample) -> "RiskSets":
        bounds, size = sample.bounds, len(sample.rows)
        until = np.empty(size, np.int32)
        ties = np.empty((np.count_nonzero(sample.case) // 2, 3), np.int64)
        ties = ties[: sweeps.number_events(bounds, sample.time, sample.case, until, ties)]
        if sample.entries is None:
            return cls(until[:0], until, ties, bounds, until, ties, np.ones(size, np.int8), None)
        entering, meets = sample.entries
        since, signs = np.empty(size, np.int32), np.ones(2 * size, np.int8)
        rows, last_events = np.empty((2, 2 * size), np.int32)
        sweeps.list_changes(bounds, entering, meets, until, since, rows, signs, last_events)
        moved = ties.copy()
        moved[:, 0] += np.searchsorted(meets, ties[:, 0].astype(meets.dtype), side="right")
        return cls(since, until, ties, 2 * bounds, last_events, moved, signs, rows)

    def sum(self, efron: float, risk: Floats, spread: float, x: np.ndarray, out: Floats) -> None:
        """Terms by events: the sum of risk times x, each given by change, over those at risk.

        `spread` bounds the log of the ratio of any two risks.
        """

        def sweep(stretch: tuple[int, int]) -> None:
            sweeps.risk_set_sums(self.change_bounds, self.change_until, *stretch, risk, x, out)

        stretches = self._halves if spread < _MAX_SPREAD_TO_HALVE else [(0, len(risk))]
        list(thread_map(sweep, stretches, rows=len(risk)))
        sweeps.share_ties(self.change_ties, efron, risk, x, out)

    @cached
    def _halves(self) -> list[tuple[int, int]]:
        """With entries a sweep can start at either end, so two meet near the middle."""
        size = len(self.signs)
        if self.rows is None or size < _MIN_CHANGES_TO_HALVE:
            return [(0, size)]
        later = self.change_until[size // 2 :]
        cut = size // 2 + int(np.append(later != later[0], True).argmax())
        return [(0, cut), (cut, size)]

    def signed(self, x: Floats) -> Floats:
        """Terms by changes, times their signs, from terms by rows."""
        if (rows := self.rows) is None:
            return x
        out = np.empty((len(x), len(rows)))

        def take(part: slice) -> None:
            for values, taken in zip(x, out, strict=True):
                sweeps.take_signed(values, rows[part], self.signs[part], taken[part])

        in_slices(take, len(rows))
        return out
