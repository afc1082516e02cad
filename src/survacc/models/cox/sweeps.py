"""The sums over risk sets that a Cox model needs, each in one pass.

Rows are in order of stratum and time, and events are numbered in that order. `until[i]` is the last
event of row i's stratum at or before its time, or -1, which points to a spare slot. `ties` has a
line (first row, first event, count) for each time with several events. Under Efron's method, the
l-th of d tied events finds the share l / d of each of them gone already; `efron` is 1 or 0.

In sums over risk sets, each row of a sample with late entry appears again at its entry, with the
other sign. Sums carry their own rounding error along, so that the others' digits outlast a large
risk that comes and goes.
"""

import numpy as np

from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import fetch_ahead, kernel, prefetch, span, upcoming
from survacc.numerics.sums import add_exactly


@kernel
def number_events(bounds: Ints, time: Floats, case: Bools, until: Ints, ties: Ints) -> int:
    """Fill `until` and `ties`, and give the number of ties."""
    events = tied = 0
    for stratum in range(len(bounds) - 1):
        row, end, before = bounds[stratum], bounds[stratum + 1], events
        while row < end:
            stop = row + 1
            while stop < end and (time[stop] == time[row]) & case[stop]:
                stop += 1
            if stop > row + 1:
                ties[tied, 0], ties[tied, 1], ties[tied, 2] = row, events, stop - row
                tied += 1
            events += case[row] * (stop - row)
            for i in range(row, stop):
                until[i] = events - 1 if events > before else -1
            row = stop
    return tied


@kernel
def average_ties(ties: Ints, values: Floats) -> None:
    """Replace the values of tied events by their mean."""
    for tie in range(len(ties)):
        event, count, total = ties[tie, 1], ties[tie, 2], 0.0
        for tied in range(event, event + count):
            total += values[tied]
        for tied in range(event, event + count):
            values[tied] = total / count


@kernel
def thin_entries(entering: Ints, meets: Ints, step: int, kept: Ints, kept_meets: Ints) -> None:
    """The entries of every `step`-th row, as positions among those rows."""
    count = 0
    for k in range(len(entering)):
        if np.uint32(entering[k]) % np.uint32(step) == 0:
            kept[count], kept_meets[count] = entering[k] // step, -(-meets[k] // step)
            count += 1


@kernel
def list_changes(
    bounds: Ints,
    entering: Ints,
    meets: Ints,
    until: Ints,
    since: Ints,
    rows: Ints,
    signs: Ints,
    last_events: Ints,
) -> None:
    """Merge the rows' exits (`signs` starts at 1) and entries (-1), each before the row it `meets`.

    `last_events` is `until` for each change, which for an entry also goes to its row's `since`.
    """
    for stratum in range(len(bounds) - 1):
        start, end = bounds[stratum], bounds[stratum + 1]
        for k in span(start, end):
            fetch_ahead(since, entering, k)
            place = np.uint64(meets[k]) + k
            signs[place], rows[place] = -1, entering[k]
            since[np.uint32(entering[k])] = until[meets[k] - 1] if meets[k] > start else -1
        row = start - 1
        for place in span(2 * start, 2 * end):
            is_exit = (signs[place] + 1) >> 1
            row += is_exit
            rows[place] += is_exit * (row - rows[place])
            last_events[place] = until[np.uint64(row)] if row >= start else -1


@kernel
def take_signed(values: Floats, rows: Ints, signs: Ints, out: Floats) -> None:
    for place in range(len(rows)):
        fetch_ahead(values, rows, place)
        out[place] = signs[place] * values[np.uint32(rows[place])]


@kernel
def risk_set_sums(
    bounds: Ints, until: Ints, low: int, high: int, risk: Floats, x: np.ndarray, out: Floats
) -> None:
    """out[j, e] = sum of risk[i] x[j, i] over the rows at risk at event e, the last of its time.

    A call covers the changes from `low` to `high`, which must not divide those of one `until`. A
    stratum that `high` cuts short is swept forward, for which its changes must add up to 0.
    """
    for j in range(len(x)):
        values, sums = x[j], out[j]
        for stratum in range(len(bounds) - 1):
            start, end = max(bounds[stratum], low), bounds[stratum + 1]
            total = error = 0.0
            if end <= high:
                for signed in range(end - 1, start - 1, -1):
                    i = np.uint64(signed)  # spares the test for a negative index
                    total, error = add_exactly(total, error, risk[i] * values[i])
                    sums[until[i]] = total + error
                continue
            event = -1
            for i in span(start, max(start, high)):
                # All but the first change of an event write to the spare slot, without a branch.
                sums[until[i] | ~((event - until[i]) >> 63)] = -(total + error)
                total, error = add_exactly(total, error, risk[i] * values[i])
                event = until[i]


@kernel
def share_ties(ties: Ints, efron: float, risk: Floats, x: np.ndarray, out: Floats) -> None:
    """Give every tied event its time's sum from `risk_set_sums`, less the share that is gone."""
    for j in range(len(x)):
        values, sums = x[j], out[j]
        for tie in range(len(ties)):
            row, event, count = ties[tie, 0], ties[tie, 1], ties[tie, 2]
            leaving = 0.0
            for i in span(row, row + count):
                leaving += risk[i] * values[i]
            leaving *= efron / count
            total = sums[event + count - 1]
            for step in range(count):
                sums[np.uint64(event + step)] = total - step * leaving


@kernel
def cumulate(event_bounds: Ints, steps: Floats, out: Floats) -> None:
    """out[e] = the sum of its stratum's steps up to event e, and the rounding error of that sum."""
    for stratum in range(len(event_bounds) - 1):
        total = error = 0.0
        for event in span(event_bounds[stratum], event_bounds[stratum + 1]):
            total, error = add_exactly(total, error, steps[event])
            out[event, 0], out[event, 1] = total, error


@kernel
def exposures(cumulative: Floats, since: Ints, until: Ints, risk: Floats, out: Floats) -> None:
    """out[i] = risk[i] times the sum of steps over the events from row i's entry to its time.

    `since[i]` is the last event by the row's entry. It is empty if no row enters late.
    """
    if len(since):
        flat = cumulative.reshape(-1)
        for i in range(len(until)):
            prefetch(flat, 2 * upcoming(since, i))
            start, end = since[i], until[i]
            whole = cumulative[end, 0] - cumulative[start, 0]
            out[i] = risk[i] * (whole + (cumulative[end, 1] - cumulative[start, 1]))
    else:
        for i in range(len(until)):
            out[i] = risk[i] * cumulative[until[i], 0]


@kernel
def leave_early(ties: Ints, efron: float, risk: Floats, steps: Floats, out: Floats) -> None:
    """Take out of `exposures` the share of their time's steps that tied events miss."""
    for tie in range(len(ties)):
        row, event, count = ties[tie, 0], ties[tie, 1], ties[tie, 2]
        missed = 0.0
        for step in range(count):
            missed += step * steps[np.uint64(event + step)]
        missed *= efron / count
        for signed in range(row, row + count):
            out[np.uint64(signed)] -= risk[np.uint64(signed)] * missed


@kernel
def finish_residuals(
    x: Floats, exposure: Floats, events: Ints, weight: Floats, means: Floats, out: Floats
) -> None:
    """Take x times the exposure from `out`, and add each event's weight times x less the mean."""
    for i in range(len(x)):
        out[i] -= x[i] * exposure[i]
    for event in range(len(events)):
        row = np.uint64(events[event])
        out[row] += weight[event] * (x[row] - means[event])


@kernel
def read_steps(
    ends: Ints,
    step_times: Floats,
    order: Ints,
    stratum: Ints,
    time: Floats,
    reached: Ints,
    out: Ints,
) -> None:
    """out[i] = one past the last step of row i's stratum at or before its time.

    `time` is sorted, and `order` gives its rows. `reached` starts at each stratum's first step.
    """
    for k in range(len(order)):
        s = stratum[order[k]]
        step = reached[s]
        while step < ends[s] and step_times[step] <= time[k]:
            step += 1
        out[order[k]] = reached[s] = step
