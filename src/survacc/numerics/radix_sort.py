"""Two passes of counting over the leading bits of a row's group and value.

While the rows stay in the cache this takes half the time of numpy's sort, if the values are spread
so that few neighbours share those bits.
"""

import numpy as np

from survacc.numerics import packed_sort
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, read_only
from survacc.numerics.insertion_sort import mend
from survacc.numerics.sums import gather, least_and_greatest

_FEWEST_ROWS, _MOST_ROWS = 500, 2_500_000
# A key has about so many more bits than it takes to number the rows.
_SPARE_BITS = 10
# If more rows than this share a row's key, putting them right costs more than another sort.
_MOST_SHARING = 3.0
_SMALLEST = 2.0**-15
# From this many rows on, those within this share of the range from either end are sorted apart.
_FEWEST_TO_CROWD, _NEAR_AN_END = 20_000, 2.0**-20


def sort(values: Floats, groups: Ints, n_groups: int) -> tuple[Ints, Floats] | None:
    """As `sorting.sort`. None if the rows are too few or too many, or the values too crowded."""
    if not _FEWEST_ROWS <= (n := len(values)) <= _MOST_ROWS or n_groups > n:
        return None
    # Only the ends of a single group can be sorted apart.
    if (may_crowd := n >= _FEWEST_TO_CROWD * n_groups) and n_groups > 1:
        return None
    digit_bits = (n.bit_length() + _SPARE_BITS) // 2
    value_bits = 2 * digit_bits - (n_groups - 1).bit_length()
    # The order takes over the memory of the keys, and the sorted values that of the first pass.
    order, ordered, starts = np.empty(n, np.int32), np.empty(n), np.zeros(2 << digit_bits, np.int32)
    if not _sort_by_keys(values, groups, value_bits, digit_bits, starts, order, ordered):
        return None
    if may_crowd:
        _sort_ends(order, ordered)
    return (order, ordered) if mend(groups, order, ordered) else None


def _sort_ends(order: Ints, ordered: Floats) -> None:
    """Probabilities crowd beside 0 and 1, closer together than a key can tell."""
    near = (ordered[-1] - ordered[0]) * _NEAR_AN_END
    low, high = ordered.searchsorted([ordered[0] + near, ordered[-1] - near]).tolist()
    for rows, values in ((order[:low], ordered[:low]), (order[high:], ordered[high:])):
        if not mend(order[:0], rows, values):
            places, values[:] = packed_sort.sort(read_only(values), order[:0], 1)
            rows[:] = rows[places]


@inner
def leading_bits(value: float, least: float, scale: float) -> np.uint64:
    """32 bits that sort as the value does. `scale` is 1 over the range of all values.

    They are a float with 4 bits of exponent, which suits skewed and even spreads alike.
    """
    bits = np.float64((value - least) * scale + _SMALLEST).view(np.uint64)
    return bits >> np.uint64(24) & np.uint64(0xFFFFFFFF)


@kernel
def _sort_by_keys(
    values: Floats,
    groups: Ints,
    value_bits: int,
    digit_bits: int,
    starts: Ints,
    order: Ints,
    ordered: Floats,
) -> bool:
    if _count(values, groups, value_bits, digit_bits, order, starts) > _MOST_SHARING:
        return False
    _deal(values, digit_bits, starts, order, ordered)
    return True


@inner
def _count(
    values: Floats, groups: Ints, value_bits: int, digit_bits: int, keys: Ints, starts: Ints
) -> float:
    """Find the keys, and where the rows of each low and high digit start.

    Gives how many rows are expected to share a row's key.
    """
    least, greatest = least_and_greatest(values)
    scale, size = 1 / (greatest - least), 1 << digit_bits
    # Ties cost nothing, and abound where follow-up closes on one day or a risk is clipped.
    n_least = n_greatest = 0
    for i in range(len(values)):
        keys[i] = leading_bits(values[i], least, scale) >> np.uint64(32 - value_bits)
        n_least += values[i] == least
        n_greatest += values[i] == greatest
    tied = n_least * (n_least - 1) + n_greatest * (n_greatest - 1)
    for i in range(len(groups)):
        keys[i] |= groups[i] << value_bits
    for i in range(len(keys)):
        key = np.int64(np.uint32(keys[i]))
        starts[np.uint64(key & size - 1)] += 1
        starts[np.uint64(size + (key >> digit_bits))] += 1
    sharing = float(len(keys))
    for first in (0, size):
        start = pairs = 0
        for digit in range(size):
            slot = np.uint64(first + digit)
            count, starts[slot] = int(starts[slot]), start
            start, pairs = start + count, pairs + count * (count - 1)
        sharing *= (pairs - tied * (len(groups) == 0)) / len(keys) ** 2
    return sharing


@inner
def _deal(values: Floats, digit_bits: int, starts: Ints, order: Ints, ordered: Floats) -> None:
    """`order` comes in as the keys."""
    size, by_low_digit = 1 << digit_bits, ordered.view(np.int64)
    for i in range(len(order)):
        key = np.int64(np.uint32(order[i]))
        slot = np.uint64(key & size - 1)
        place, starts[slot] = starts[slot], starts[slot] + 1
        by_low_digit[np.uint32(place)] = (size + (key >> digit_bits)) << 32 | i
    for i in range(len(order)):
        slot = np.uint64(by_low_digit[i] >> 32)
        place, starts[slot] = starts[slot], starts[slot] + 1
        order[np.uint32(place)] = np.int32(by_low_digit[i])
    gather(values, order, 0, len(order), ordered)
