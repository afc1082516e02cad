"""Predictions at fixed times, read at any time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.columns import check_choice
from survacc.data.curves import CurveValues
from survacc.data.times import ROUND_OFF, GivenTimes, Times
from survacc.errors import InputError
from survacc.numerics.arrays import Bools, Floats, Ints, any_of
from survacc.numerics.compiled import inner, kernel, prefetch, read_only, span, upcoming
from survacc.numerics.threads import MIN_ROWS, in_ranges, in_slices, slices, thread_map

Interpolation: TypeAlias = Literal["linear", "step"]

# Rows are read this many at a time, so that their part of the table stays in the cache.
_TILE = 32
_VALUES_IN_CACHE = 1 << 17
_MOST_KEPT = 8
# A curve's direction is judged from the first `_SAMPLE` rows, if `_FEWEST` of them show one.
_SAMPLE, _FEWEST = 200, 10


@dataclass(frozen=True)
class Grid:
    """The times of the predictions, and what holds between and after them."""

    times: GivenTimes
    is_linear: bool
    extend: bool
    # Repeated calls read it at the same few lists of times.
    located: dict[object, tuple[Ints, Floats]] = field(default_factory=dict, compare=False)

    @classmethod
    def of(cls, times: Times, interpolation: Interpolation, extend: bool) -> "Grid":
        check_choice(interpolation, "interpolation", ("linear", "step"))
        check_choice(extend, "extend", (False, True))
        given = GivenTimes.parse(times, "times")
        if (given.values[1:] <= given.values[:-1]).any():
            raise InputError(
                "The `times` of a curve must increase strictly. Sort them, and the values with "
                "them."
            )
        return cls(given, interpolation == "linear", extend)

    def locate(self, time: Floats, tolerance: float) -> tuple[Ints, Floats]:
        """The last point by each time (-1 for none), and the share of the way to the next.

        The share is NaN where the curve has no value.
        """
        times, slack = self.times.values, 1 + max(tolerance, self.times.axis.tolerance, ROUND_OFF)
        point = times.searchsorted(time * slack, side="right") - 1
        share = np.zeros(len(time))
        if self.is_linear:
            edges = np.concatenate(([0.0], times, [np.inf]))
            since = edges[point + 1]
            is_between = (time > since * slack) & (point + 1 < len(times))
            np.divide(time - since, edges[point + 2] - since, out=share, where=is_between)
        share[~(time <= (np.inf if self.extend else times[-1] * slack))] = np.nan
        return point, share


class GridValues(CurveValues):
    """`table` is a matrix of rows by times, or a column for each time."""

    def __init__(
        self,
        label: str,
        table: np.ndarray | Sequence[np.ndarray],
        grid: Grid,
        initial: float,
        inputs: Sequence[str] = (),
    ) -> None:
        self.label, self.inputs, self.grid, self.initial = label, inputs, grid, initial
        self.round_off, self._table = max(grid.times.axis.tolerance, ROUND_OFF), table
        self.steps, self.is_linear = grid.times.values, grid.is_linear
        found = table.shape[1] if isinstance(table, np.ndarray) else len(table)
        if found != len(grid.times.values):
            raise InputError(
                f"{label} has {found} values per row and {len(grid.times.values)} `times`. "
                "Give one value per time."
            )

    def column(self, point: int) -> np.ndarray:
        return self._table[:, point] if isinstance(self._table, np.ndarray) else self._table[point]

    def check_direction(self) -> None:
        """Predictions made time by time may wobble, but many rows cannot all run the wrong way."""
        first, last = self.column(0)[:_SAMPLE], self.column(-1)[:_SAMPLE]
        higher, lower = (last, first) if self.initial else (first, last)
        if not any_of(higher < lower) and np.count_nonzero(higher > lower) >= _FEWEST:
            raise InputError(
                f"{self.label} has values that {'rise' if self.initial else 'fall'} with time. "
                "Pass a survival curve as `survival=`, and cumulative incidence as `risk=`."
            )

    def at_shared(self, cohort: Cohort, times: Floats) -> Floats:
        key, known = (times.tobytes(), cohort.axis), self.grid.located
        if (found := known.get(key)) is None:
            found = self._locate(cohort, times)
            if len(known) < _MOST_KEPT:
                known[key] = found
        return self.read_shared(cohort.rows, *found)

    def at_own(self, cohort: Cohort, times: Floats) -> Floats:
        return self.read_own(cohort.rows, *self._locate(cohort, times))

    def has_ended(self, cohort: Cohort, values: Floats, times: Floats) -> Bools:
        return np.isnan(self._locate(cohort, times)[1]).repeat(cohort.sizes)

    def read_shared(self, rows: Ints, point: Ints, share: Floats) -> Floats:
        out = np.empty((len(point), len(rows)))

        def read(times: slice) -> None:
            given = *self._flat(point[times], share[times]), point[times], share[times], rows
            in_ranges(_read_shared, len(rows), *given, out[times])

        # Long columns are read one at a time: each then stays in the cache, and none is copied.
        is_by_row = isinstance(self._table, np.ndarray) and self._table.flags.c_contiguous
        count = 1 if is_by_row or len(rows) < MIN_ROWS else len(point)
        list(thread_map(read, slices(len(point), count), rows=len(rows)))
        return out.ravel()

    def read_own(self, rows: Ints, point: Ints, share: Floats) -> Floats:
        out, table = np.empty(len(rows)), self._flat(point, share)
        in_slices(lambda k: _read_own(*table, point[k], share[k], rows[k], out[k]), len(rows))
        return out

    def _locate(self, cohort: Cohort, times: Floats) -> tuple[Ints, Floats]:
        cohort.axis.meeting(self.grid.times, "The time at which the curve is read")
        return self.grid.locate(times, cohort.axis.tolerance)

    def _flat(self, point: Ints, share: Floats) -> tuple[np.ndarray, int, Ints, float]:
        """The values in one line, the step from row to row, and where each time's values start."""
        table, count = self._table, len(self.grid.times.values)
        starts = np.arange(count)
        if not isinstance(table, np.ndarray):
            is_needed = np.zeros(count, np.bool_)
            is_needed[point.clip(0)] = is_needed[point[share > 0] + 1] = True
            needed = [table[k] for k in np.flatnonzero(is_needed).tolist()] or [table[0]]
            table = needed[0][:, None] if len(needed) == 1 else np.stack(needed).T
            starts = is_needed.cumsum() - 1
        if table.flags.f_contiguous:
            return read_only(table.T).ravel(), 1, starts * len(table), self.initial
        return read_only(table).ravel(), table.shape[1], starts, self.initial


@kernel
def _read_shared(
    low: int,
    high: int,
    values: np.ndarray,
    stride: int,
    starts: Ints,
    initial: float,
    point: Ints,
    share: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    """out[h, i] = the curve of the frame's row `rows[i]` at time h, for i from `low` to `high`."""
    tile = _TILE if len(point) > 1 else max(high - low, 1)
    for first in range(low, high, tile):
        last, fetched = min(first + tile, high), -8
        for h in range(len(point)):
            at = starts[max(point[h], 0)]
            is_far = abs(at - fetched) >= 8 and len(values) > _VALUES_IN_CACHE
            fetched = at if is_far else fetched
            if point[h] >= 0 and share[h] == 0:
                for i in span(first, last):
                    if is_far:
                        prefetch(values, upcoming(rows, i) * stride + at)
                    out[h, i] = values[np.uint64(rows[i] * stride + at)]
            else:
                for i in span(first, last):
                    if is_far:
                        prefetch(values, upcoming(rows, i) * stride + at)
                    out[h, i] = _between(
                        values, rows[i] * stride, starts, initial, point[h], share[h]
                    )


@kernel
def _read_own(
    values: np.ndarray,
    stride: int,
    starts: Ints,
    initial: float,
    point: Ints,
    share: Floats,
    rows: Ints,
    out: Floats,
) -> None:
    for i in range(len(rows)):
        soon = min(i + _TILE, len(rows) - 1)
        prefetch(values, rows[soon] * stride + starts[max(point[soon], 0)])
        out[i] = _between(values, rows[i] * stride, starts, initial, point[i], share[i])


@inner
def _between(
    values: np.ndarray, row: int, starts: Ints, initial: float, point: int, share: float
) -> float:
    value: float = np.float64(values[np.uint64(row + starts[max(point, 0)])])
    if point < 0 and value == value:
        value = initial
    if share > 0:
        later = np.float64(values[np.uint64(row + starts[point + 1])])
        # A flat stretch keeps its bits, and an infinite value stays infinite.
        return value if later == value else (1 - share) * value + share * later
    return value + share
