"""Many short groups that lie end to end, as those of `agg` and a cohort's horizons do.

In a short group, a row's place and the leading bits of its value fit into 32 bits. numpy sorts a
matrix of such keys, line by line, several times as fast as one array of 64-bit keys.
"""

from functools import partial

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.insertion_sort import mend
from survacc.numerics.radix_sort import leading_bits
from survacc.numerics.sums import least_and_greatest
from survacc.numerics.threads import group_slices, thread_map

# A longer group would leave its values too few bits, and fewer rows do not repay the setting up.
_LONGEST, _FEWEST_ROWS, _FEWEST_PER_GROUP = 4096, 8192, 16
_PADDING = np.uint32(2**32 - 1)


def sort(values: Floats, groups: Ints, n_groups: int, status: Ints) -> tuple[Ints, Floats] | None:
    """As `sorting.sort`. None if the groups, or their values, do not suit."""
    if not max(_FEWEST_ROWS, _FEWEST_PER_GROUP * n_groups) <= len(values) <= _LONGEST * n_groups:
        return None
    # A sample refutes most orders at once.
    if any(np.count_nonzero(x[1:] < x[:-1]) for x in (groups[::_LONGEST], groups)):
        return None
    bounds = groups.searchsorted(np.arange(n_groups + 1, dtype=np.int32))
    if np.diff(bounds).max() > _LONGEST:
        return None
    found = np.empty(n := len(values), np.int32), np.empty(n)
    parts = [bounds[part] for part in group_slices(n_groups, rows=n // 4)]
    is_sorted = list(thread_map(partial(_sort_part, values, status, *found), parts, rows=n))
    return found if all(is_sorted) else None


def _sort_part(values: Floats, status: Ints, order: Ints, ordered: Floats, bounds: Ints) -> bool:
    # Each group's line is padded to a power of two, so that a few matrices hold them all.
    powers = np.frexp(bounds[1:] - bounds[:-1] - 1)[1]
    for power in np.bincount(powers).nonzero()[0].tolist():
        [chosen] = (powers == power).nonzero()
        keys = np.empty((len(chosen), 1 << power), np.uint32)
        _pack(values, status, bounds, chosen, keys)
        keys.sort()
        if not _unpack(values, bounds, chosen, keys, order, ordered):
            return False
    return True


@kernel
def _pack(values: Floats, status: Ints, bounds: Ints, chosen: Ints, keys: Ints) -> None:
    width = keys.shape[1]
    value_mask = ~np.uint64(width * (4 if len(status) else 1) - 1)
    for k in range(len(chosen)):
        start, stop, line = bounds[chosen[k]], bounds[chosen[k] + 1], keys[k]
        own, minor = values[start:stop], status[start:stop]
        least, greatest = least_and_greatest(own) if len(own) else (0.0, 0.0)
        scale = 1 / (greatest - least)
        for i in span(0, len(own)):
            line[i] = leading_bits(own[i], least, scale) & value_mask | i
        for i in span(0, len(minor)):
            line[i] |= minor[i] * width
        for i in span(len(own), width):
            line[i] = _PADDING


@kernel
def _unpack(
    values: Floats, bounds: Ints, chosen: Ints, keys: Ints, order: Ints, ordered: Floats
) -> bool:
    place_mask = np.uint32(keys.shape[1] - 1)
    for k in range(len(chosen)):
        start, stop, line = bounds[chosen[k]], bounds[chosen[k] + 1], keys[k]
        own, rows, in_order = values[start:stop], order[start:stop], ordered[start:stop]
        for i in span(0, len(rows)):
            rows[i] = start + (line[i] & place_mask)
        for i in span(0, len(rows)):
            in_order[i] = own[line[i] & place_mask]
        if not mend(order[:0], rows, in_order):
            return False
    return True
