"""The censoring curve G of rows that all start together, sorted by stratum, time and status.

With Y_c the weight of row c and all after it, G(t-) is the product of Y_{c+1} / Y_c over the
censored rows before t. The factors of tied rows telescope, so ties need no grouping.

With bands, each band of a stratum has a curve of its own. Without, `band` is empty.
"""

import numpy as np

from survacc.numerics.arrays import CENSORED, CONTINUED, Floats, Ints
from survacc.numerics.compiled import kernel, span

DEPTH = 6
MAX_BANDS = 1 << DEPTH
NO_BANDS: Ints = np.empty(0, np.uint8)

# By status. A comparison would compile to a branch, mispredicted at every other row.
IS_CENSORED = (np.arange(4) == CENSORED).astype(np.float64)
# A subject with several start-stop rows counts once, in the last.
_IS_LAST = (np.arange(4) != CONTINUED).astype(np.float64)


@kernel
def inverse_survival(
    bounds: Ints, time: Floats, status: Ints, weight: Floats, inverse: Floats
) -> None:
    """1 / G(t-) at each row's own time."""
    for g in range(len(bounds) - 1):
        at_risk = 0.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i, code = np.uint64(position), np.uint8(status[np.uint64(position)])
            inverse[i] = 1 + IS_CENSORED[code] * weight[i] / (at_risk if at_risk else 1.0)
            at_risk += _IS_LAST[code] * weight[i]
        running = before = 1.0
        previous = -1.0
        for i in span(bounds[g], bounds[g + 1]):
            before = running if time[i] != previous else before
            previous = time[i]
            running *= inverse[i]
            inverse[i] = before


@kernel
def inverse_in_bands(
    bounds: Ints, status: Ints, weight: Floats, band: Ints, inverse: Floats
) -> None:
    """1 / G of each row's band just before the row."""
    at_risk, running = np.empty(MAX_BANDS), np.empty(MAX_BANDS)
    for g in range(len(bounds) - 1):
        at_risk[:], running[:] = 0.0, 1.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i, code = np.uint64(position), np.uint8(status[np.uint64(position)])
            later = at_risk[band[i]]
            inverse[i] = 1 + IS_CENSORED[code] * weight[i] / (later if later else 1.0)
            at_risk[band[i]] = later + _IS_LAST[code] * weight[i]
        for i in span(bounds[g], bounds[g + 1]):
            inverse[i], running[band[i]] = running[band[i]], running[band[i]] * inverse[i]


@kernel
def inverse_at_stops(
    bounds: Ints,
    stops: Ints,
    layout: Ints,
    band: Ints,
    inverse: Floats,
    shifts: Ints,
    at_stop: Floats,
) -> None:
    """By stratum and band, 1 / G of the first row from the stop on. `at_stop` starts at 0.

    `band` and `inverse` have the rows of one repeat once for each layout. Row i of stratum g lies
    at `i + shifts[g]` in them. `shifts` is an output too.
    """
    strata, rows = len(stops) // len(layout), bounds[-1] // len(layout)
    for g in range(len(stops) - 1, -1, -1):
        repeat = g // strata
        shifts[g] = (layout[repeat] - repeat) * rows
        stop = bounds[g + 1] if len(band) else min(stops[g] + 1, bounds[g + 1])
        is_shared = repeat + 1 < len(layout) and layout[repeat + 1] == layout[repeat]
        if len(band) and is_shared and stops[g + strata] - rows >= stops[g]:
            # The next repeat, which was done first, has covered the rows from its own stop on.
            stop = stops[g + strata] - rows
            for own in range(MAX_BANDS):
                at_stop[g, own] = at_stop[g + strata, own]
        for position in range(stop + shifts[g] - 1, stops[g] + shifts[g] - 1, -1):
            i = np.uint64(position)
            at_stop[g, band[i] if len(band) else np.uint8(0)] = inverse[i]


@kernel
def add_influence(
    bounds: Ints,
    stops: Ints,
    status: Ints,
    weight: Floats,
    band: Ints,
    derivative: Floats,
    factor: float,
    of_band: Floats,
    influence: Floats,
) -> None:
    """Add what each row's weight does to an estimate through G.

    `factor * derivative[i]` is the estimate's derivative by -log G as row i reads it. It may be the
    `influence` array itself. Let E_c be its sum over the band's rows after c, plus `of_band[c]`
    unless that is empty. Row k gains w_k times the sum over its band's censored c before
    `stops[g]` of E_c ([k >= c] / Y_c - [k > c] / Y_{c+1}).
    """
    # Per band: the weight at risk, its reciprocal, the later derivatives, and the sum so far.
    state = np.empty((MAX_BANDS, 4))
    for g in range(len(bounds) - 1):
        state[: MAX_BANDS if len(band) else 1] = 0.0
        # The current band's state is held in variables, so a single curve never reads `state`.
        b, at_risk, reciprocal, later, so_far = np.uint8(0), 0.0, 0.0, 0.0, 0.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            if len(band):
                state[b, 0], state[b, 1] = at_risk, reciprocal
                state[b, 2], state[b, 3] = later, so_far
                b = band[i]
                at_risk, reciprocal = state[b, 0], state[b, 1]
                later, so_far = state[b, 2], state[b, 3]
            code, before = np.uint8(status[i]), reciprocal
            own = weight[i] * _IS_LAST[code]
            at_risk += own
            reciprocal = 1 / at_risk if at_risk else 0.0
            at_stake = later + of_band[i] if len(of_band) else later
            later += factor * derivative[i]
            if position < stops[g]:
                at_stake *= IS_CENSORED[code]
                so_far += at_stake * (reciprocal - before)
                influence[i] += own * (at_stake * reciprocal - so_far)
        state[b, 3] = so_far
        for i in span(bounds[g], bounds[g + 1]):
            total = state[band[i], 3] if len(band) else so_far
            influence[i] += weight[i] * _IS_LAST[np.uint8(status[i])] * total
