"""Sorting and ranking within groups.

numpy sorts plain integers three times as fast as it finds an order. So a row's group, the leading
bits of its value and its position are packed into one integer, and the few neighbours that differ
only in the dropped bits are put right afterwards. That serves any values, and comes last: short
groups, few distinct values and well-spread ones each have a quicker way, in a module of its own.
"""

import numpy as np

from survacc.numerics import counting_sort, radix_sort, short_sorts
from survacc.numerics.arrays import CENSORED, Floats, Ints
from survacc.numerics.compiled import kernel, read_only
from survacc.numerics.insertion_sort import mend
from survacc.numerics.sums import gather, monotone, take, tiled_bounds
from survacc.numerics.threads import slices, thread_count, thread_map

_NO_GROUPS, _NO_STATUS = np.empty(0, np.int32), np.empty(0, np.int8)
# Up to this length, one sort is quicker than several selections.
_MOST_TO_SORT = 5000
# A radix sort uses one thread, and is as fast as numpy's on this many.
_MOST_THREADS_FOR_RADIX = 3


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
    if n_groups > 1 and (found := short_sorts.sort(values, groups, n_groups, status)):
        return found
    if (few := counting_sort.coded(values)) and n_groups * len(few[2]) <= n:
        (codes, ranks, distinct), order = few, np.empty(n, np.int32)
        ends = np.zeros((n_groups, len(distinct), CENSORED + 1 if len(status) else 1), np.int32)
        counting_sort.order_by_counting(codes, ranks, groups, status, ends, order)
        counts = ends[:, :, -1].flatten()
        counts[1:] -= counts[:-1]
        return order, np.tile(distinct, n_groups).repeat(counts)
    threads = thread_count(n // 4)
    if threads <= _MOST_THREADS_FOR_RADIX and (found := radix_sort.sort(values, groups, n_groups)):
        return found

    # The sorted values take over the memory of the keys.
    order, keys, row_bits = np.empty(n, np.int32), np.empty(n, np.int64), n.bit_length()
    ordered = keys.view(np.float64)
    value_bits = 63 - row_bits - (n_groups - 1).bit_length()
    _pack(values.view(np.int64), groups, row_bits, value_bits, keys)

    def sort_part(part: slice) -> bool:
        keys[part].sort()
        return _unpack(keys[part], row_bits, values, groups, order[part], ordered[part])

    if threads == 1:
        keys.sort()
        is_sorted = _unpack(keys, row_bits, values, groups, order, ordered)
    else:
        parts = slices(n, threads)
        _partition(keys, [part.start for part in parts[1:]])
        is_sorted = all(list(thread_map(sort_part, parts, rows=n)))
        # Rows with the same leading bits may lie on both sides of a cut.
        is_sorted = is_sorted and mend(groups, order, ordered)
    if is_sorted:
        return order, ordered
    # Very many values differ only in their last bits.
    order = np.argsort(values).astype(np.int32)
    if n_groups > 1:
        order = order[np.sort(groups[order].astype(np.int64) << 32 | np.arange(n)) & 0xFFFFFFFF]
    return order, values[order]


def ascending(values: Floats) -> Floats:
    """`np.unique`, which is slow to find out that a few values need no sorting."""
    return np.unique(values) if np.count_nonzero(values[1:] <= values[:-1]) else values


def order_statistics(values: Floats, places: list[int]) -> Floats:
    """`np.sort(values)[places]`."""
    _partition(values := values.copy(), sorted(places))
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


def _partition(values: np.ndarray, places: list[int]) -> None:
    """`values.partition(places)`, which uses vector instructions only for a single place."""
    if places and len(values) <= _MOST_TO_SORT:
        values.sort()
    elif places:
        values.partition(middle := places[len(places) // 2])
        _partition(values[:middle], [k for k in places if k < middle])
        _partition(values[middle + 1 :], [k - middle - 1 for k in places if k > middle])


@kernel
def _pack(bits: Ints, groups: Ints, row_bits: int, value_bits: int, keys: Ints) -> None:
    low = high = monotone(bits[0])
    for i in range(len(bits)):
        key = monotone(bits[i])
        low = key if key < low else low
        high = key if key > high else high
    dropped = 1
    while ((high >> dropped) - (low >> dropped)) >> value_bits:
        dropped += 1
    for i in range(len(bits)):
        keys[i] = ((monotone(bits[i]) >> dropped) - (low >> dropped)) << row_bits | i
    for i in range(len(groups)):
        keys[i] |= groups[i] << (row_bits + value_bits)


@kernel
def _unpack(
    keys: Ints, row_bits: int, values: Floats, groups: Ints, order: Ints, ordered: Floats
) -> bool:
    for i in range(len(keys)):
        order[i] = keys[i] & ((1 << row_bits) - 1)
    gather(values, order, 0, len(order), ordered)
    return mend(groups, order, ordered)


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
