"""Gathers and sums that numpy would do through a temporary as long as the cohort."""

import numpy as np

from survacc.arrays import Bools, Floats, Ints
from survacc.kernels.compiled import inner, kernel, read_only, span
from survacc.kernels.fetching import fetch_ahead
from survacc.threads import in_slices


def take(values: np.ndarray, positions: Ints, out: np.ndarray | None = None) -> np.ndarray:
    """`values[positions]`, without numpy's conversion of int32 positions to int64."""
    taken = np.empty(len(positions), values.dtype) if out is None else out
    values = read_only(values)
    in_slices(lambda part: _take(values, positions[part], taken[part]), len(positions))
    return taken


def is_among(numbers: Ints, count: int) -> Bools:
    """For each number up to `count`, whether it occurs."""
    found = np.zeros(count, np.bool_)
    _mark(read_only(numbers), found)
    return found


def examples(numbers: Ints, count: int) -> Ints:
    """For each number up to `count`, a position (int32) at which it occurs, or else 0."""
    positions = np.zeros(count, np.int32)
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
def _mark(numbers: Ints, found: Bools) -> None:
    for i in range(len(numbers)):
        found[np.uint64(numbers[i])] = True


@kernel
def _locate(numbers: Ints, positions: Ints) -> None:
    for i in range(len(numbers)):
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
