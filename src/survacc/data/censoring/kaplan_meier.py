"""The censoring curve G of rows that all start together, sorted by group, time and status.

With Y_c the weight of row c and all after it, G(t-) is the product of Y_{c+1} / Y_c over the
censored rows before t. The factors of tied rows telescope, so ties need no grouping.
"""

import numpy as np

from survacc.numerics.arrays import CENSORED, Floats, Ints
from survacc.numerics.compiled import kernel, span

# By status. A comparison would compile to a branch, mispredicted at every other row.
_IS_CENSORED = (np.arange(4) == CENSORED).astype(np.float64)


@kernel
def inverse_survival(
    bounds: Ints, time: Floats, status: Ints, weight: Floats, inverse: Floats
) -> None:
    """1 / G(t-) at each row's own time."""
    for g in range(len(bounds) - 1):
        at_risk = 0.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            leaving = _IS_CENSORED[np.uint8(status[i])] * weight[i]
            inverse[i] = 1 + leaving / (at_risk if at_risk else 1.0)
            at_risk += weight[i]
        running = before = 1.0
        previous = -1.0
        for i in span(bounds[g], bounds[g + 1]):
            before = running if time[i] != previous else before
            previous = time[i]
            running *= inverse[i]
            inverse[i] = before


@kernel
def add_influence(
    bounds: Ints,
    stops: Ints,
    time: Floats,
    status: Ints,
    weight: Floats,
    derivative: Floats,
    influence: Floats,
) -> None:
    """Add what each row's weight does to an estimate through G.

    `derivative[i]` is the estimate's derivative by -log G as row i reads it, and may be the
    `influence` array itself. With E_c the derivative of all rows later than c, row k gains
    w_k * sum over censored c before `stops[g]` of E_c ([k >= c] / Y_c - [k > c] / Y_{c+1}).
    """
    for g in range(len(bounds) - 1):
        at_risk = seen = later = from_here = reciprocal = 0.0
        previous = -1.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            later = seen if time[i] != previous else later
            previous = time[i]
            seen += derivative[i]
            at_risk += weight[i]
            next_reciprocal, reciprocal = reciprocal, 1 / at_risk
            at_stake = later * _IS_CENSORED[np.uint8(status[i])] if position < stops[g] else 0.0
            from_here += at_stake * (reciprocal - next_reciprocal)
            influence[i] += weight[i] * (at_stake * reciprocal - from_here)
        for i in span(bounds[g], bounds[g + 1]):
            influence[i] += weight[i] * from_here
