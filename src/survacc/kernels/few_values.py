"""Sorting by counting, for values that repeat a lot, as times in days and point scores do."""

import numpy as np

from survacc.arrays import Floats, Ints
from survacc.kernels.compiled import inner, kernel

# Fewer rows sort quickly as they are, and more values would overflow the processor's cache.
_MIN_ROWS = 20_000
_MAX_VALUES = 1 << 15
_ROWS_PER_VALUE = 16
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MINUS_ZERO = np.uint64(1 << 63)


def coded(values: Floats) -> tuple[Ints, Ints, Floats] | None:
    """Each row's code, each code's rank, and the ascending distinct values. None if they are many.

    `values` must be finite, contiguous and read-only.
    """
    if len(values) < _MIN_ROWS:
        return None
    most = min(len(values) // _ROWS_PER_VALUE, _MAX_VALUES)
    table = np.full(4 << most.bit_length(), -1, np.int32)
    codes, found = np.empty(len(values), np.uint16), np.empty(most, np.uint64)
    shift = np.uint64(65 - len(table).bit_length())
    count = _code(values.view(np.uint64), shift, table, found, codes)
    if count < 0:
        return None
    distinct = found[:count].view(np.float64)
    order, ranks = distinct.argsort(), np.empty(count, np.int32)
    ranks[order] = np.arange(count)
    return codes, ranks, distinct[order]


@kernel
def _code(bits: Ints, shift: np.uint64, table: Ints, found: Ints, codes: Ints) -> int:
    """Number the values as they first appear, in a hash table. -1 once `found` is full."""
    count, last_slot = 0, np.uint64(len(table) - 1)
    for i in range(len(bits)):
        key = bits[i] if bits[i] != _MINUS_ZERO else np.uint64(0)
        slot = (key ^ key >> np.uint64(32)) * _GOLDEN >> shift
        while table[slot] >= 0 and found[np.uint32(table[slot])] != key:
            slot = (slot + np.uint64(1)) & last_slot
        if table[slot] < 0:
            if count == len(found):
                return -1
            table[slot], found[count] = count, key
            count += 1
        codes[i] = table[slot]
    return count


@kernel
def order_by_counting(
    codes: Ints, ranks: Ints, groups: Ints, minor: Ints, ends: Ints, order: Ints
) -> None:
    """The order by group, rank and `minor` key. Without groups or that key, those are empty.

    `ends` starts at 0, and has a slot for each combination of the three.
    """
    _, n_ranks, n_minor = ends.shape
    slots = ends.reshape(-1)
    for i in range(len(codes)):
        slots[_slot(codes, ranks, groups, minor, n_ranks, n_minor, i)] += 1
    start = 0
    for slot in range(len(slots)):
        start, slots[slot] = start + slots[slot], start
    for i in range(len(codes)):
        own = _slot(codes, ranks, groups, minor, n_ranks, n_minor, i)
        order[np.uint32(slots[own])] = i
        slots[own] += 1


@inner
def _slot(
    codes: Ints, ranks: Ints, groups: Ints, minor: Ints, n_ranks: int, n_minor: int, i: int
) -> np.uint64:
    major = ranks[codes[i]] + (groups[i] * n_ranks if len(groups) else 0)
    return np.uint64(major * n_minor + minor[i] if len(minor) else major)
