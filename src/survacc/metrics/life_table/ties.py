"""Tied times that would mislead a spline through Kaplan-Meier: spikes, and long thin tails."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sums import extremes

# No limit on a share is round, so that round-off does not decide between counts.
# A spike is a fall of at least this much, and of this many times that of its neighbours.
_LEAST_JUMP, _SPIKE = 0.020001, 5.0001
_SHARES = (np.arange(2000) + 0.5**0.5) / 2000
_FEWEST_TIMES, _FEWEST_TIED = 10, 20


def are_many(subjects: Floats, n_times: int) -> bool:
    """Whether many subjects have an event at one of many times."""
    return n_times >= _FEWEST_TIMES and extremes(subjects)[1] >= _FEWEST_TIED


def spikes(falls: Floats, subjects: Floats) -> tuple[Ints, Floats] | None:
    """The falls that no smooth curve can follow, and the share of each beyond its neighbours'."""
    found = {}
    # One heavy row, or the last few at risk, make a large fall that is mere noise.
    for k in np.flatnonzero((falls > _LEAST_JUMP) & (subjects >= _FEWEST_TIED)).tolist():
        around = sorted(falls[max(k - 3, 0) : k].tolist() + falls[k + 1 : k + 4].tolist())
        if 0 < _SPIKE * (usual := around[len(around) // 2]) < falls[k]:
            found[k] = 1 - usual / falls[k]
    return (np.array(list(found)), np.array(list(found.values()))) if found else None


def spread(time: Floats, events: Floats) -> Floats:
    """Quantiles of the event times, had each time's events been spread since the one before."""
    so_far = events.cumsum()
    return np.interp(np.linspace(so_far[0], so_far[-1], len(_SHARES)), so_far, time)


def by_subject(leaving: Floats) -> Ints:
    """The first and last step, and the others in proportion to those who leave at them."""
    so_far = leaving.cumsum()
    return np.concatenate(([0], so_far.searchsorted(_SHARES * so_far[-1]), [len(leaving) - 1]))
