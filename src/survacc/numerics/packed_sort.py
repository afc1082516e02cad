"""numpy sorts plain integers three times as fast as it finds an order.

So a row's group, the leading bits of its value and its position are packed into one integer, and
the few neighbours that differ only in the dropped bits are put right afterwards.
"""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel
from survacc.numerics.insertion_sort import mend
from survacc.numerics.sums import gather, monotone
from survacc.numerics.threads import slices, thread_count, thread_map

# Up to this length, one sort is quicker than several selections.
_MOST_TO_SORT = 5000


def sort(values: Floats, groups: Ints, n_groups: int) -> tuple[Ints, Floats]:
    """As `sorting.sort`."""
    n = len(values)
    # The sorted values take over the memory of the keys.
    order, keys, row_bits = np.empty(n, np.int32), np.empty(n, np.int64), n.bit_length()
    ordered = keys.view(np.float64)
    value_bits = 63 - row_bits - (n_groups - 1).bit_length()
    _pack(values.view(np.int64), groups, row_bits, value_bits, keys)

    def sort_part(part: slice) -> bool:
        keys[part].sort()
        return _unpack(keys[part], row_bits, values, groups, order[part], ordered[part])

    if (threads := thread_count(n // 4)) == 1:
        keys.sort()
        is_sorted = _unpack(keys, row_bits, values, groups, order, ordered)
    else:
        parts = slices(n, threads)
        partition(keys, [part.start for part in parts[1:]])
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


def partition(values: np.ndarray, places: list[int]) -> None:
    """`values.partition(places)`, which uses vector instructions only for a single place."""
    if places and len(values) <= _MOST_TO_SORT:
        values.sort()
    elif places:
        values.partition(middle := places[len(places) // 2])
        partition(values[:middle], [k for k in places if k < middle])
        partition(values[middle + 1 :], [k - middle - 1 for k in places if k > middle])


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
