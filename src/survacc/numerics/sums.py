"""Gathers and sums that numpy would do through a temporary as long as the cohort."""

import math
from functools import lru_cache

import numpy as np

from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import fetch_ahead, inner, kernel, read_only, span, vector_sum
from survacc.numerics.threads import in_ranges, in_slices

# Up to this length, numpy is done before a kernel has started.
_MOST_TO_CONVERT = 2000
_VALUES_IN_CACHE = 1 << 17


@lru_cache
def ones(n: int, dtype: type = np.float64) -> np.ndarray:
    """n ones that take no memory."""
    return np.ndarray((n,), dtype, _ONE[dtype], strides=(0,))


_ONE: dict[type, bytes] = {dtype: dtype(1).tobytes() for dtype in (np.float64, np.uint8)}


def _constant(values: np.ndarray, n: int) -> np.ndarray:
    return np.ndarray((n,), values.dtype, values[:1].tobytes(), strides=(0,))


def take(values: np.ndarray, positions: Ints, out: np.ndarray | None = None) -> np.ndarray:
    """`values[positions]`, without numpy's conversion of int32 positions to int64."""
    if values.strides == (0,) and len(values):
        return _constant(values, len(positions))
    if len(positions) <= _MOST_TO_CONVERT:
        return values.take(positions, out=out)
    taken = np.empty(len(positions), values.dtype) if out is None else out
    in_ranges(_take, len(positions), read_only(values), positions, taken)
    return taken


def tiled(values: np.ndarray, repeats: int, step: int = 0) -> np.ndarray:
    """The values several times over, each time greater by `step`."""
    if repeats == 1:
        return values
    if values.strides == (0,) and len(values) > 1:
        return _constant(values, len(values) * repeats)
    if len(values) == 1 and not step:
        return values.repeat(repeats)
    copies = np.empty((repeats, len(values)), values.dtype)
    copies[:] = values
    if step:
        copies += np.arange(0, repeats * step, step, dtype=values.dtype)[:, None]
    return copies.ravel()


def tiled_bounds(bounds: Ints, repeats: int) -> Ints:
    """The bounds of groups whose rows are repeated."""
    if len(bounds) == 2:
        return np.arange(repeats + 1) * int(bounds[1])
    found = np.zeros(repeats * (len(bounds) - 1) + 1, np.int64)
    found[1:] = tiled(bounds[1:], repeats, int(bounds[-1]))
    return found


def sums_between(values: np.ndarray, bounds: Ints) -> Floats:
    """The sum of `values[bounds[g]:bounds[g + 1]]` for each g. The last bound is the length."""
    if len(bounds) == 2:
        return np.add.reduce(values, dtype=np.float64, keepdims=True)
    filled = bounds[1:] > bounds[:-1]
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(values, bounds[:-1][filled], dtype=np.float64)
    return sums


def extremes(values: Floats) -> tuple[float, float]:
    """The least and greatest value. Both are NaN if any value is, and 0 if there is none."""
    return least_and_greatest(read_only(values)) if len(values) else (0, 0)


def has_nan(values: Floats) -> bool:
    return math.isnan(extremes(values)[0])


def put(values: Floats, places: Ints, out: Floats) -> None:
    """`out[places] = values`, leaving out the values whose place is negative or not listed."""
    values = read_only(values)
    in_slices(lambda part: _put(values[part], places[part], out), min(len(values), len(places)))


def is_among(numbers: Ints, count: int) -> Bools:
    """For each number up to `count`, whether it occurs."""
    found = np.zeros(count, np.bool_)
    _mark(read_only(numbers), found)
    return found


def counts(numbers: Ints, count: int) -> Ints:
    """For each number up to `count`, how often it occurs."""
    found = np.zeros(count, np.int64)
    _count(read_only(numbers), found)
    return found


def examples(numbers: Ints, count: int, absent: int = 0) -> Ints:
    """For each number up to `count`, a position (int32) at which it occurs, or else `absent`."""
    positions = np.full(count, absent, np.int32)
    _locate(numbers, positions)
    return positions


def products(bounds: Ints, one: Floats, other: Floats) -> Floats:
    """The sum of products in each group."""
    sums = np.empty(len(bounds) - 1)
    _products(bounds, one, other, sums)
    return sums


def sums_by(numbers: Ints, values: Floats, count: int) -> Floats:
    """For each number up to `count`, the sum of the values that have it."""
    sums = np.zeros(count)
    add_at(numbers, values, sums)
    return sums


@inner
def add_exactly(total: float, lost: float, term: float) -> tuple[float, float]:
    """Add to a sum and keep what rounding loses, so that the term can be taken out again."""
    rounded = total + term
    kept = rounded - total
    return rounded, lost + ((total - (rounded - kept)) + (term - kept))


@inner
def highest(ranks: Ints) -> int:
    top = np.int32(0)
    for i in range(len(ranks)):
        top = max(ranks[i], top)
    return np.int64(top)  # type: ignore[return-value]


@kernel
def centre(bounds: Ints, weight: Floats, mean: Floats, total: Floats, terms: Floats) -> None:
    """Turn the terms of each group's weighted mean into their influence on it, in place."""
    for g in range(len(bounds) - 1):
        share = 1 / total[g]
        for i in span(bounds[g], bounds[g + 1]):
            terms[i] = (terms[i] - weight[i] * mean[g]) * share


@inner
def gather(values: np.ndarray, positions: Ints, low: int, high: int, taken: np.ndarray) -> None:
    for i in span(low, high):
        if len(values) > _VALUES_IN_CACHE:
            fetch_ahead(values, positions, i)
        taken[i] = values[np.uint32(positions[i])]


@kernel
def _take(low: int, high: int, values: np.ndarray, positions: Ints, taken: np.ndarray) -> None:
    gather(values, positions, low, high, taken)


@kernel
def _put(values: Floats, places: Ints, out: Floats) -> None:
    for i in range(len(places)):
        fetch_ahead(out, places, i)
        if places[i] >= 0:
            out[np.uint32(places[i])] = values[i]


@kernel
def _mark(numbers: Ints, found: Bools) -> None:
    for i in range(len(numbers)):
        found[np.uint64(numbers[i])] = True


@kernel
def _count(numbers: Ints, found: Ints) -> None:
    for i in range(len(numbers)):
        found[np.uint64(numbers[i])] += 1


@kernel
def _locate(numbers: Ints, positions: Ints) -> None:
    for i in range(len(numbers)):
        fetch_ahead(positions, numbers, i)
        positions[np.uint32(numbers[i])] = i


@kernel
def count_ranks(ranks: Ints) -> int:
    return highest(ranks) + 1


@kernel
def least_and_greatest(values: Floats) -> tuple[float, float]:
    bits = values.view(np.int64)
    low = high = monotone(bits[0])
    for i in range(len(bits)):
        key = monotone(bits[i])
        low = key if key < low else low
        high = key if key > high else high
    least = np.int64(low if low >= 0 else -low | -0x8000000000000000).view(np.float64)
    greatest = np.int64(high if high >= 0 else -high | -0x8000000000000000).view(np.float64)
    return (least, greatest) if least <= greatest else (np.nan, np.nan)


@inner
def monotone(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, with -0.0 equal to 0.0."""
    sign = bits >> 63
    return ((bits & 0x7FFFFFFFFFFFFFFF) ^ sign) - sign


@vector_sum
def dot(one: Floats, other: Floats, start: int, stop: int) -> float:
    total = 0.0
    for i in span(start, stop):
        total += one[i] * other[i]
    return total


@vector_sum
def total_of(values: Floats, size: int) -> float:
    total = 0.0
    for i in span(0, size):
        total += values[i]
    return total


@kernel
def _products(bounds: Ints, one: Floats, other: Floats, sums: Floats) -> None:
    for g in range(len(bounds) - 1):
        sums[g] = dot(one, other, bounds[g], bounds[g + 1])


@kernel
def add_at(positions: Ints, values: Floats, sums: Floats) -> None:
    """`np.add.at(sums, positions, values)`."""
    for i in range(len(values)):
        fetch_ahead(sums, positions, i)
        sums[np.uint32(positions[i])] += values[i]
