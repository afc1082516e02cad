"""Sorting and ranking within groups.

Short groups, few distinct values and well-spread ones each have a quick way, in a module of its
own. `packed_sort` serves any values, and comes last.
"""

import numpy as np

from survacc.numerics import counting_sort, packed_sort, radix_sort, short_sorts
from survacc.numerics.arrays import CENSORED, Floats, Ints, any_of
from survacc.numerics.compiled import kernel, read_only
from survacc.numerics.insertion_sort import mend
from survacc.numerics.sums import gather, take, tiled_bounds

_NO_GROUPS, _NO_STATUS = np.empty(0, np.int32), np.empty(0, np.int8)


def sort(
    values: Floats, groups: Ints | None = None, status: Ints = _NO_STATUS
) -> tuple[Ints, Floats]:
    """The order (int32) by group (int32) and value, and the sorted values. NaN is not allowed.

    Equal values are in order of `status` (int8) only where that costs nothing.
    """
    n = len(values)
    if n == 0:
        return np.empty(0, np.int32), np.empty(0)
    values = read_only(values)
    n_groups = 1 if groups is None else int(groups.max()) + 1
    groups = _NO_GROUPS if groups is None else groups
    if n_groups > 1 and (found := short_sorts.sort(values, groups, n_groups, read_only(status))):
        return found
    if (few := counting_sort.coded(values)) and n_groups * len(few[2]) <= n:
        (codes, ranks, distinct), order = few, np.empty(n, np.int32)
        ends = np.zeros((n_groups, len(distinct), CENSORED + 1 if len(status) else 1), np.int32)
        counting_sort.order_by_counting(codes, ranks, groups, read_only(status), ends, order)
        counts = ends[:, :, -1].flatten()
        counts[1:] -= counts[:-1]
        return order, np.tile(distinct, n_groups).repeat(counts)
    return radix_sort.sort(values, groups, n_groups) or packed_sort.sort(values, groups, n_groups)


def ascending(values: Floats) -> Floats:
    """`np.unique`, which is slow to find out that a few values need no sorting."""
    return np.unique(values) if any_of(values[1:] <= values[:-1]) else values


def order_statistics(values: Floats, places: list[int]) -> Floats:
    """`np.sort(values)[places]`."""
    packed_sort.partition(values := values.copy(), sorted(places))
    return values.take(places)


def group_of_rows(bounds: Ints) -> Ints | None:
    """Each row's group, for rows that lie group by group. None when there is only one."""
    if len(bounds) <= 2:
        return None
    return np.repeat(np.arange(len(bounds) - 1, dtype=np.int32), np.diff(bounds))


def dense_ranks(
    values: Floats, bounds: Ints, descending: bool = False, groups: Ints | None = None
) -> Ints:
    """Ranks (int32) from 0 in each group, without gaps. Only equal values share a rank.

    Without `groups`, the rows lie group by group.
    """
    if len(bounds) == 2 and (few := counting_sort.coded(values)):
        codes, ranks, distinct = few
        return take(len(distinct) - 1 - ranks if descending else ranks, codes)
    order, ordered = sort(values, group_of_rows(bounds) if groups is None else groups)
    return _ranks(bounds, order, ordered, descending)


class Ranker:
    """`dense_ranks` for a series of predictions that may share their order.

    Under proportional hazards a curve ranks subjects alike at every horizon, but for round-off.
    """

    def __init__(self, bounds: Ints, count: int) -> None:
        self._bounds = bounds
        self._order: Ints | None = None
        self._is_shared = count > 1 and len(bounds) == 2

    def __call__(self, values: Floats, repeats: int, descending: bool) -> Ints:
        """The ranks of some predictions that lie end to end."""
        ranks, size, done = np.empty(len(values), np.int32), len(values) // repeats, 0
        if self._is_shared and size:
            if (order := self._order) is None:
                order = self._order = sort(values[-size:])[0]
            room = np.empty(size, np.int32), np.empty(size)
            done = _rank_alike(read_only(values), order, self._bounds, descending, *room, ranks)
            if done == repeats:
                return ranks
            self._is_shared = False
        bounds = tiled_bounds(self._bounds, repeats - done)
        ranks[done * size :] = dense_ranks(values[done * size :], bounds, descending)
        return ranks


def _ranks(bounds: Ints, order: Ints, ordered: Floats, descending: bool) -> Ints:
    ranks = np.empty(len(order), np.int32)
    _rank(bounds, order, ordered, descending, ranks)
    return ranks


@kernel
def _rank_alike(
    values: Floats,
    likely: Ints,
    bounds: Ints,
    descending: bool,
    order: Ints,
    ordered: Floats,
    ranks: Ints,
) -> int:
    """Rank predictions for as long as their order is near the `likely` one. Gives how many."""
    size = len(order)
    for k in range(len(values) // size):
        for i in range(size):
            order[i] = likely[i]
        gather(values[k * size : (k + 1) * size], likely, 0, size, ordered)
        if not mend(order[:0], order, ordered):
            return k
        _rank(bounds, order, ordered, descending, ranks[k * size :])
    return len(values) // size


@kernel
def _rank(bounds: Ints, order: Ints, ordered: Floats, descending: bool, ranks: Ints) -> None:
    step = -1 if descending else 1
    for g in range(len(bounds) - 1):
        i = bounds[g + 1] - 1 if descending else bounds[g]
        rank, previous = -1, np.nan
        for _ in range(bounds[g + 1] - bounds[g]):
            rank += ordered[i] != previous
            previous = ordered[i]
            ranks[np.uint32(order[i])] = rank
            i += step
