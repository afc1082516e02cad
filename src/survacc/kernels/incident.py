"""Moments in the follow-up of rows that are sorted by group, time and status.

Group g has the moments `moments[g]:moments[g + 1]`, in order of time. At moment q the rows before
`starts[q]` have left, and rows `starts[q]:stops[q]` have an event. The later rows that have entered
are the controls.
"""

import numpy as np

from survacc.arrays import CASE, COMPETING, Floats, Ints
from survacc.kernels.compiled import inner, kernel, span


@kernel
def find_cases(
    bounds: Ints, ends: Ints, time: Floats, status: Ints, moments: Ints, starts: Ints, stops: Ints
) -> None:
    """The times that have a case, up to row `ends[g]`. `starts` and `stops` need a spare place."""
    moments[0] = 0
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
        moments[g + 1] = count


@kernel
def find_times(
    bounds: Ints,
    time: Floats,
    status: Ints,
    tolerance: float,
    moments: Ints,
    at: Floats,
    starts: Ints,
    stops: Ints,
) -> None:
    """The moments at the times `at`. One that is a row's time but for round-off becomes it."""
    for g in range(len(bounds) - 1):
        row, end = bounds[g], bounds[g + 1]
        for q in range(moments[g], moments[g + 1]):
            while row < end and time[row] * (1 + tolerance) < at[q]:
                row += 1
            if row < end and time[row] <= at[q] * (1 + tolerance):
                at[q] = time[row]
            stop = row
            while stop < end and time[stop] == at[q] and status[stop] <= COMPETING:
                stop += 1
            starts[q], stops[q] = row, stop


@kernel
def sum_over_cases(starts: Ints, stops: Ints, status: Ints, values: Floats, sums: Floats) -> None:
    """Σ values over the cases at each moment."""
    for q in range(len(starts)):
        total = 0.0
        for row in span(starts[q], stops[q]):
            total += values[row] * (status[row] == CASE)
        sums[q] = total


@inner
def distinct_places(ranks: Ints, counts: Ints, place: Ints) -> None:
    """A place of its own for each row, in order of rank: a counting sort."""
    top = 0
    for row in range(len(ranks)):
        top = max(top, ranks[row])
    for rank in range(top + 2):
        counts[rank] = 0
    for row in range(len(ranks)):
        counts[np.uint32(ranks[row] + 1)] += 1
    for rank in range(top):
        counts[rank + 1] += counts[rank]
    for row in range(len(ranks)):
        place[row] = counts[np.uint32(ranks[row])]
        counts[np.uint32(ranks[row])] += 1


@inner
def list_changes(
    start: int, end: int, entry_rows: Ints, stops: Ints, entered: Ints, changes: Ints, made: Ints
) -> int:
    """How the controls change going back in time: a row joins, or `~row` leaves.

    Rows are counted from `start`, and `made` counts the changes up to each moment.
    """
    row, entry, count = end, end, 0
    for q in range(len(stops) - 1, -1, -1):
        while row > stops[q]:
            row -= 1
            changes[count] = row - start
            count += 1
        while entry > entered[q]:
            entry -= 1
            changes[count] = ~(entry_rows[entry] - start)
            count += 1
        made[q] = count
    return count
