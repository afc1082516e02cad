"""Gathers and sums that numpy would do through a temporary as long as the cohort."""

import numpy as np

from survacc.arrays import Bools, Floats, Ints
from survacc.kernels.compiled import fetch_ahead, inner, kernel, read_only, span
from survacc.threads import in_slices


def take(values: np.ndarray, positions: Ints, out: np.ndarray | None = None) -> np.ndarray:
    """`values[positions]`, without numpy's conversion of int32 positions to int64."""
    taken = np.empty(len(positions), values.dtype) if out is None else out
    values = read_only(values)
    in_slices(lambda part: _take(values, positions[part], taken[part]), len(positions))
    return taken


def put(values: Floats, places: Ints, out: Floats) -> None:
    """`out[places] = values`, leaving out the values whose place is negative or not listed."""
    values = read_only(values)
    in_slices(lambda part: _put(values[part], places[part], out), min(len(values), len(places)))


def is_among(numbers: Ints, count: int) -> Bools:
    """For each number up to `count`, whether it occurs."""
    found = np.zeros(count, np.bool_)
    _mark(read_only(numbers), found)
    return found


def examples(numbers: Ints, count: int, absent: int = 0) -> Ints:
    """For each number up to `count`, a position (int32) at which it occurs, or else `absent`."""
    positions = np.full(count, absent, np.int32)
    _locate(numbers, positions)
    return positions


def squares(bounds: Ints, values: Floats) -> Floats:
    """The sum of squares in each group."""
    sums = np.empty(len(bounds) - 1)
    _squares(bounds, values, sums)
    return sums


def by_subject(subject: Ints, values: Floats, n_subjects: int) -> Floats:
    """The sum over each subject's rows."""
    sums = np.zeros(n_subjects)
    add_at(subject, values, sums)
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


@kernel
def _take(values: np.ndarray, positions: Ints, taken: np.ndarray) -> None:
    for i in range(len(positions)):
        fetch_ahead(values, positions, i)
        taken[i] = values[np.uint32(positions[i])]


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
def _locate(numbers: Ints, positions: Ints) -> None:
    for i in range(len(numbers)):
        fetch_ahead(positions, numbers, i)
        positions[np.uint32(numbers[i])] = i


@kernel
def _squares(bounds: Ints, values: Floats, sums: Floats) -> None:
    for g in range(len(bounds) - 1):
        total = 0.0
        for i in span(bounds[g], bounds[g + 1]):
            total += values[i] * values[i]
        sums[g] = total


@kernel
def add_at(positions: Ints, values: Floats, sums: Floats) -> None:
    """`np.add.at(sums, positions, values)`."""
    for i in range(len(values)):
        fetch_ahead(sums, positions, i)
        sums[np.uint32(positions[i])] += values[i]
