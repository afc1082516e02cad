"""A subject's runs of start-stop rows, among rows that are sorted by group and time."""

import numpy as np

from survacc.numerics.arrays import CENSORED, CONTINUED, Floats, Ints
from survacc.numerics.compiled import AHEAD, kernel, prefetch, span

# By status. A comparison would compile to a branch, mispredicted at every other row.
_IF_CONTINUED = np.where(np.arange(4) == CENSORED, CONTINUED - CENSORED, 0).astype(np.int8)


@kernel
def mark_continued(
    bounds: Ints,
    tolerance: float,
    entry: Floats,
    time: Floats,
    subject: Ints,
    next_entry: Floats,
    status: Ints,
) -> tuple[int, int]:
    """Mark the censored rows that the subject's next row continues. `next_entry` starts infinite.

    Gives the number of rows that a later one overlaps, and one of them.
    """
    overlaps, example = 0, -1
    for g in range(len(bounds) - 1):
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            prefetch(next_entry, subject[np.uint64(max(position - AHEAD, 0))])
            own = np.uint32(subject[i])
            resumed, next_entry[own] = next_entry[own], entry[i]
            if resumed < time[i]:
                overlaps, example = overlaps + 1, position
            is_unbroken = resumed <= time[i] * (1 + 3 * tolerance)
            status[i] += _IF_CONTINUED[np.uint8(status[i] * is_unbroken)]
        if g + 2 < len(bounds):
            for i in span(bounds[g], bounds[g + 1]):
                next_entry[np.uint32(subject[i])] = np.inf
    return overlaps, example


@kernel
def run_ends(status: Ints, subject: Ints, latest: Ints, ends: Ints) -> None:
    """For each start-stop row, the row at which its unbroken run has an event or ends."""
    for i in range(len(status) - 1, -1, -1):
        if status[i] != CONTINUED:
            latest[subject[i]] = i
        ends[i] = latest[subject[i]]
