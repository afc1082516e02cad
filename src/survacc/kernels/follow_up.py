"""Ties, windows and searches in rows sorted by time. `bounds` delimits their groups."""

import numpy as np

from survacc.arrays import CASE, CENSORED, COMPETING, Floats, Ints
from survacc.kernels.compiled import inner, kernel, span
from survacc.threads import in_slices


@kernel
def settle_ties(
    bounds: Ints, tolerance: float, time: Floats, status: Ints, rows: Ints, spare: Ints
) -> None:
    """Make times within round-off equal, and order the rows of each time by status, in place."""
    for g in range(len(bounds) - 1):
        first, end = bounds[g], bounds[g + 1]
        while first < end:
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
def _bisect(values: Floats, low: int, high: int, limit: float) -> int:
    """The first position between two bounds whose value exceeds the limit."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] > limit:
            high = middle
        else:
            low = middle + 1
    return low


@kernel
def first_after(bounds: Ints, time: Floats, limits: Floats, found: Ints) -> None:
    """In each group g, the first row whose time exceeds `limits[g]`."""
    for g in range(len(bounds) - 1):
        found[g] = _bisect(time, bounds[g], bounds[g + 1], limits[g])


@kernel
def window_stops(
    bounds: Ints,
    time: Floats,
    status: Ints,
    ends: Floats,
    tolerance: float,
    stops: Ints,
    cases: Ints,
) -> None:
    """In each group, the first row that is event-free at the end, and the cases before it."""
    for g in range(len(bounds) - 1):
        stop = _bisect(time, bounds[g], bounds[g + 1], ends[g] * (1 + tolerance))
        while (
            stop > bounds[g]
            and status[stop - 1] >= CENSORED
            and time[stop - 1] >= ends[g] * (1 - tolerance)
        ):
            stop -= 1
        inside = status[bounds[g] : stop]
        count = 0
        for i in range(len(inside)):
            count += inside[i] == CASE
        stops[g], cases[g] = stop, count


def search(bounds: Ints, values: Floats, key_bounds: Ints, keys: Floats, *, strict: bool) -> Ints:
    """For each key, the first position (int32) in its group whose value is above it, or unless
    `strict`, at least equal. Keys ascend in each group, as the values do."""
    found = np.empty(len(keys), np.int32)
    arrays = bounds, values, key_bounds, keys
    in_slices(lambda part: _search(*arrays, strict, part.start, part.stop, found), len(keys))
    return found


@kernel
def _search(
    bounds: Ints,
    values: Floats,
    key_bounds: Ints,
    keys: Floats,
    strict: bool,
    low: int,
    high: int,
    found: Ints,
) -> None:
    for g in range(len(bounds) - 1):
        k, last, end = max(key_bounds[g], low), min(key_bounds[g + 1], high), bounds[g + 1]
        if k >= last:
            continue
        # Each step of a merge waits for the one before, so the two halves take theirs in turn.
        middle = (k + last) // 2
        one = _bisect(values, bounds[g], end, np.nextafter(keys[k], -np.inf)), k
        other = _bisect(values, bounds[g], end, np.nextafter(keys[middle], -np.inf)), middle
        while one[1] < middle or other[1] < last:
            if one[1] < middle:
                one = _merge_step(values, end, keys, strict, one, found)
            if other[1] < last:
                other = _merge_step(values, end, keys, strict, other, found)


@inner
def _merge_step(
    values: Floats, end: int, keys: Floats, strict: bool, at: tuple[int, int], found: Ints
) -> tuple[int, int]:
    """Pass a value or a key, without a branch."""
    i, k = at
    found[np.uint64(k)] = i
    if i == end:
        return i, k + 1
    value, key = values[np.uint64(i)], keys[np.uint64(k)]
    is_passed = value <= key if strict else value < key
    return i + is_passed, k + 1 - is_passed
