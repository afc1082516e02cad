"""Sorting by counting, for values that repeat a lot, as times in days and point scores do."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel
from survacc.numerics.hashing import numbered

# Fewer rows sort quickly as they are, and more values would overflow the processor's cache.
_MIN_ROWS = 20_000
_MAX_VALUES = 1 << 15
_ROWS_PER_VALUE = 16


def coded(values: Floats) -> tuple[Ints, Ints, Floats] | None:
    """Each value's code, each code's rank, and the distinct ones in order. None if those abound."""
    if len(values) < _MIN_ROWS:
        return None
    most = min(len(values) // _ROWS_PER_VALUE, _MAX_VALUES)
    if not (found := numbered(values, most, np.uint16)):
        return None
    codes, distinct = found
    order, ranks = distinct.argsort(), np.empty(len(distinct), np.int32)
    ranks[order] = np.arange(len(distinct))
    return codes, ranks, distinct[order]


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
