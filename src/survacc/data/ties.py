"""Rows that share a time."""

import numpy as np

from survacc.numerics.arrays import CASE, COMPETING, Floats, Ints
from survacc.numerics.compiled import inner, kernel, span

# So many rows are skipped at once if none of them ties.
_STRETCH = 64


@kernel
def settle_ties(
    bounds: Ints, tolerance: float, time: Floats, status: Ints, rows: Ints, spare: Ints
) -> None:
    """Make times within round-off equal, and order the rows of each time by status, in place."""
    for g in range(len(bounds) - 1):
        first, end = bounds[g], bounds[g + 1]
        while first < end:
            if (
                first % _STRETCH == 0
                and first + _STRETCH < end
                and _is_untied(time, first, tolerance)
            ):
                first += _STRETCH
                continue
            # Measuring from the first of a run keeps densely packed times from chaining into one.
            reach = time[first] * (1 + tolerance)
            stop = first + 1
            is_settled = True
            while stop < end and time[np.uint64(stop)] <= reach:
                is_settled &= status[np.uint64(stop)] >= status[np.uint64(stop - 1)]
                stop += 1
            if not is_settled or time[np.uint64(stop - 1)] != time[first]:
                cases = events = first
                earliest = time[first]
                for i in span(first, stop):
                    time[i] = earliest
                    spare[i] = rows[i]
                    cases += status[i] == CASE
                    events += status[i] <= COMPETING
                case, competing, censored = first, cases, events
                for i in span(first, stop):
                    is_case, is_competing = status[i] == CASE, status[i] == COMPETING
                    slot = censored + is_case * (case - censored)
                    rows[np.uint64(slot + is_competing * (competing - censored))] = spare[i]
                    case += is_case
                    competing += is_competing
                    censored += status[i] > COMPETING
                for position in range(first, stop):
                    status[np.uint64(position)] = (position >= cases) + (position >= events)
            first = stop


@inner
def _is_untied(time: Floats, first: int, tolerance: float) -> bool:
    """Whether no row of a stretch ties with the next, which vector instructions find out."""
    ties = 0
    for i in span(first, first + _STRETCH):
        ties += time[i + np.uint64(1)] <= time[i] * (1 + tolerance)
    return ties == 0
