"""Number 64-bit keys as they first appear."""

import numpy as np

from survacc.numerics.arrays import Ints
from survacc.numerics.compiled import inner, kernel, prefetch, read_only, upcoming

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MINUS_ZERO = np.uint64(1 << 63)
_SLOTS_IN_CACHE = 1 << 18


def numbered(keys: np.ndarray, most: int, dtype: type) -> tuple[Ints, np.ndarray] | None:
    """Each key's number, and the distinct keys. None if those are more than `most`.

    The bits of -0.0 count as those of 0.0.
    """
    # A taken slot costs a mispredicted branch, so a table that stays in the cache is kept sparse.
    slots = 2 << most.bit_length()
    table = np.full(max(slots, min(4 * slots, _SLOTS_IN_CACHE // 2)), -1, np.int32)
    numbers: Ints = np.empty(len(keys), dtype)
    found, shift = np.empty(most, np.uint64), np.uint64(65 - len(table).bit_length())
    count = _number(read_only(keys).view(np.uint64), shift, table, found, numbers)
    return None if count < 0 else (numbers, found[:count].view(keys.dtype))


@inner
def scrambled(key: np.uint64) -> np.uint64:
    """A one-to-one function, whose leading bits depend on all of the key's."""
    return (key ^ key >> np.uint64(32)) * _GOLDEN


@kernel
def _number(keys: Ints, shift: np.uint64, table: Ints, found: Ints, numbers: Ints) -> int:
    count, last_slot = 0, np.uint64(len(table) - 1)
    for i in range(len(keys)):
        if len(table) > _SLOTS_IN_CACHE:
            prefetch(table, scrambled(upcoming(keys, i)) >> shift)
        key = keys[i] if keys[i] != _MINUS_ZERO else np.uint64(0)
        slot = scrambled(key) >> shift
        while table[slot] >= 0 and found[np.uint32(table[slot])] != key:
            slot = (slot + np.uint64(1)) & last_slot
        if table[slot] < 0:
            if count == len(found):
                return -1
            table[slot], found[count] = count, key
            count += 1
        numbers[i] = table[slot]
    return count
