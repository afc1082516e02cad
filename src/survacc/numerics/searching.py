"""Searches in values that ascend within each of the groups that `bounds` delimits."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel
from survacc.numerics.threads import in_ranges


@inner
def first_above(values: np.ndarray, low: int, high: int, limit: float) -> int:
    """The first position between two bounds whose value exceeds the limit."""
    while low < high:
        middle = (low + high) // 2
        if values[middle] > limit:
            high = middle
        else:
            low = middle + 1
    return low


def search_each(bounds: Ints, values: Floats, keys: Floats) -> Ints:
    """By group and ascending key, the first position in the group whose value is above the key."""
    count = len(bounds) - 1
    key_bounds = np.arange(count + 1) * len(keys)
    found = search(bounds, values, key_bounds, np.tile(keys, count), strict=True)
    return found.reshape(count, len(keys)).astype(np.int64)


def search(bounds: Ints, values: Floats, key_bounds: Ints, keys: Floats, *, strict: bool) -> Ints:
    """For each key, the first position (int32) in its group whose value is above it, or unless
    `strict`, at least equal. Keys ascend in each group, as the values do."""
    found = np.empty(len(keys), np.int32)
    in_ranges(_search, len(keys), bounds, values, key_bounds, keys, strict, found)
    return found


@kernel
def _search(
    low: int,
    high: int,
    bounds: Ints,
    values: Floats,
    key_bounds: Ints,
    keys: Floats,
    strict: bool,
    found: Ints,
) -> None:
    for g in range(len(bounds) - 1):
        k, last, end = max(key_bounds[g], low), min(key_bounds[g + 1], high), bounds[g + 1]
        if k >= last:
            continue
        # Each step of a merge waits for the one before, so the two halves take theirs in turn.
        middle = (k + last) // 2
        one = first_above(values, bounds[g], end, np.nextafter(keys[k], -np.inf)), k
        other = first_above(values, bounds[g], end, np.nextafter(keys[middle], -np.inf)), middle
        while one[1] < middle or other[1] < last:
            if one[1] < middle:
                one = _merge_step(values, end, keys, strict, one, found)
            if other[1] < last:
                other = _merge_step(values, end, keys, strict, other, found)


@inner
def _merge_step(
    values: Floats, end: int, keys: Floats, strict: bool, at: tuple[int, int], found: Ints
) -> tuple[int, int]:
    """Pass a value or a key, without a branch."""
    i, k = at
    found[np.uint64(k)] = i
    if i == end:
        return i, k + 1
    value, key = values[np.uint64(i)], keys[np.uint64(k)]
    is_passed = value <= key if strict else value < key
    return i + is_passed, k + 1 - is_passed
