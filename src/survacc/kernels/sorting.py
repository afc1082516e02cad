"""Sorting and ranking within groups.

numpy sorts plain integers three times as fast as it finds an order. So a row's group, the leading
bits of its value and its position are packed into one integer, and the few neighbours that differ
only in the dropped bits are put right afterwards.
"""

import numpy as np

from survacc.arrays import CENSORED, Floats, Ints
from survacc.kernels import few_values
from survacc.kernels.compiled import fetch_ahead, inner, kernel, read_only
from survacc.kernels.sums import take
from survacc.threads import in_slices, slices, thread_count, thread_map

_NO_GROUPS, _NO_STATUS = np.empty(0, np.int32), np.empty(0, np.int8)
_MOVES_PER_ROW = 4


def sort(
    values: Floats, groups: Ints | None = None, status: Ints = _NO_STATUS
) -> tuple[Ints, Floats]:
    """The order (int32) that sorts finite values by group (int32), then value; and those values.

    Equal values are in order of `status` (int8) only where that costs nothing.
    """
    n = len(values)
    if n == 0:
        return np.empty(0, np.int32), np.empty(0)
    values, order = read_only(values), np.empty(n, np.int32)
    n_groups = 1 if groups is None else int(groups.max()) + 1
    groups = _NO_GROUPS if groups is None else groups
    if (few := few_values.coded(values)) and n_groups * len(few[2]) <= n:
        codes, ranks, distinct = few
        ends = np.zeros((n_groups, len(distinct), CENSORED + 1 if len(status) else 1), np.int32)
        few_values.order_by_counting(codes, ranks, groups, status, ends, order)
        counts = ends[:, :, -1].flatten()
        counts[1:] -= counts[:-1]
        return order, np.tile(distinct, n_groups).repeat(counts)

    ordered, row_bits = np.empty(n), n.bit_length()
    keys = _packed(values, groups, row_bits, value_bits=63 - row_bits - (n_groups - 1).bit_length())

    def sort_part(part: slice) -> None:
        keys[part].sort()
        _unpack(keys[part], row_bits, values, order[part], ordered[part])

    parts = slices(n, thread_count(n // 4))
    _partition(keys, parts)
    list(thread_map(sort_part, parts, rows=n))
    if _mend(keys, row_bits, order, ordered):
        return order, ordered

    # Masses of values that differ only in their last bits.
    order = np.argsort(values).astype(np.int32)
    if n_groups > 1:
        order = order[np.sort(groups[order].astype(np.int64) << 32 | np.arange(n)) & 0xFFFFFFFF]
    return order, values[order]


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
    if len(bounds) == 2 and (few := few_values.coded(values)):
        codes, ranks, distinct = few
        return take(len(distinct) - 1 - ranks if descending else ranks, codes)
    order, ordered = sort(values, group_of_rows(bounds) if groups is None else groups)
    return _ranks(bounds, order, ordered, descending)


class Ranker:
    """`dense_ranks` for a series of predictions that may share their order.

    Under proportional hazards a curve ranks subjects alike at every horizon, but for round-off.
    """

    def __init__(self, bounds: Ints, *, is_series: bool) -> None:
        self._bounds = bounds
        self._order: Ints | None = None
        self._is_shared = is_series and len(bounds) == 2

    def __call__(self, values: Floats, descending: bool) -> Ints:
        if self._is_shared and self._order is not None:
            order, ordered = self._order.copy(), take(values, self._order)
            if _mend(np.zeros(len(order), np.int64), 0, order, ordered):
                return _ranks(self._bounds, order, ordered, descending)
            self._is_shared = False
        if not self._is_shared:
            return dense_ranks(values, self._bounds, descending)
        order, ordered = sort(values)
        self._order = order
        return _ranks(self._bounds, order, ordered, descending)


def _ranks(bounds: Ints, order: Ints, ordered: Floats, descending: bool) -> Ints:
    ranks = np.empty(len(order), np.int32)
    _rank(bounds, order, ordered, descending, ranks)
    return ranks


def _partition(keys: Ints, parts: list[slice]) -> None:
    # numpy selects one position with vector instructions, and several without.
    if middle := len(parts) // 2:
        keys[parts[0].start : parts[-1].stop].partition(parts[middle].start - parts[0].start)
        _partition(keys, parts[:middle])
        _partition(keys, parts[middle:])


def _packed(values: Floats, groups: Ints, row_bits: int, value_bits: int) -> Ints:
    bits, keys = values.view(np.int64), np.empty(len(values), np.int64)
    lows, highs = zip(*in_slices(lambda part: _extremes(bits[part]), len(bits)), strict=True)
    low, high = min(lows), max(highs)
    dropped = max((high - low).bit_length() - value_bits, 1)
    dropped += ((high >> dropped) - (low >> dropped)) >> value_bits
    layout = low >> dropped, dropped, row_bits, value_bits
    in_slices(lambda k: _pack(bits[k], groups[k], k.start, *layout, keys[k]), len(bits))
    return keys


@inner
def _monotone(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, with -0.0 equal to 0.0."""
    sign = bits >> 63
    return ((bits & 0x7FFFFFFFFFFFFFFF) ^ sign) - sign


@kernel
def _extremes(bits: Ints) -> tuple[int, int]:
    low = high = _monotone(bits[0])
    for i in range(len(bits)):
        key = _monotone(bits[i])
        low = key if key < low else low
        high = key if key > high else high
    return low, high


@kernel
def _pack(
    bits: Ints,
    groups: Ints,
    first_row: int,
    least: int,
    dropped: int,
    row_bits: int,
    value_bits: int,
    keys: Ints,
) -> None:
    for i in range(len(bits)):
        keys[i] = ((_monotone(bits[i]) >> dropped) - least) << row_bits | (first_row + i)
    for i in range(len(groups)):
        keys[i] |= groups[i] << (row_bits + value_bits)


@kernel
def _unpack(keys: Ints, row_bits: int, values: Floats, order: Ints, ordered: Floats) -> None:
    for i in range(len(keys)):
        order[i] = keys[i] & ((1 << row_bits) - 1)
    for i in range(len(keys)):
        fetch_ahead(values, order, i)
        ordered[i] = values[np.uint32(order[i])]


@kernel
def _mend(keys: Ints, row_bits: int, order: Ints, ordered: Floats) -> bool:
    """Insertion-sort each run of equal leading bits. False if that would take too long."""
    moves_left = _MOVES_PER_ROW * len(keys)
    for i in range(1, len(keys)):
        if ordered[i] < ordered[i - 1]:
            row, value, j = order[i], ordered[i], i
            while j > 0 and value < ordered[j - 1] and (keys[j - 1] ^ keys[i]) >> row_bits == 0:
                order[j], ordered[j] = order[j - 1], ordered[j - 1]
                j -= 1
            order[j], ordered[j] = row, value
            moves_left -= i - j
            if moves_left < 0:
                return False
    return True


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
