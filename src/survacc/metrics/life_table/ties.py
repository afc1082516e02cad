"""Tied times that would mislead a spline through Kaplan-Meier: spikes, and long thin tails."""

import numpy as np

from survacc.metrics.life_table.kaplan_meier import KaplanMeier
from survacc.numerics.arrays import CENSORED, Floats, Ints

# No limit on a share is round, so that round-off does not decide between counts.
# A spike is a fall of at least this much, and of this many times that of its neighbours.
_LEAST_JUMP, _SPIKE = 0.020001, 5.0001
_SHARES = (np.arange(2000) + 0.5**0.5) / 2000
_FEWEST_TIMES, _FEWEST_IN_SPIKE = 10, 20


def are_uneven(events: Floats) -> bool:
    """Whether some of many event times hold far more events than others."""
    return len(events) >= _FEWEST_TIMES and bool(events.max() > _SPIKE * events.min())


def spikes(curves: KaplanMeier, stratum: int, events: Floats) -> tuple[Ints, Floats] | None:
    """The steps that no smooth curve can follow, and the share of each beyond its neighbours'."""
    [places] = events.nonzero()
    if not are_uneven(events[places]):
        return None
    cohort, first = curves.cohort, curves.bounds[stratum]
    falls = -np.diff(curves.survival[first : first + len(events)], prepend=1)[places]
    rows, found = slice(*cohort.bounds[stratum : stratum + 2]), {}
    for k in np.flatnonzero(falls > max(_LEAST_JUMP, _SPIKE * falls.min())).tolist():
        around = sorted(falls[max(k - 3, 0) : k].tolist() + falls[k + 1 : k + 4].tolist())
        if 0 < _SPIKE * (usual := around[len(around) // 2]) < falls[k]:
            # One heavy row, or the last few at risk, make a large step that is mere noise.
            is_in = cohort.time[rows] == curves.time[first + places[k]]
            is_in &= cohort.status[rows] < CENSORED
            subjects = is_in.sum() if cohort.count is None else cohort.count[rows] @ is_in
            if subjects >= _FEWEST_IN_SPIKE:
                found[places[k]] = 1 - usual / falls[k]
    return (np.array(list(found)), np.array(list(found.values()))) if found else None


def spread(time: Floats, events: Floats) -> Floats:
    """Quantiles of the event times, had each time's events been spread since the one before."""
    so_far = events.cumsum()
    return np.interp(np.linspace(so_far[0], so_far[-1], len(_SHARES)), so_far, time)


def by_subject(leaving: Floats) -> Ints:
    """The first and last step, and the others in proportion to those who leave at them."""
    so_far = leaving.cumsum()
    first, drawn = so_far.searchsorted([0], side="right"), so_far.searchsorted(_SHARES * so_far[-1])
    return np.concatenate((first, drawn, [len(leaving) - 1]))
