"""Gathers and sums that numpy would do through a temporary as long as the cohort."""

import numpy as np

from survacc.arrays import Floats, Ints
from survacc.kernels.compiled import kernel, read_only, span
from survacc.threads import in_slices


def take(values: np.ndarray, positions: Ints, out: np.ndarray | None = None) -> np.ndarray:
    """`values[positions]`, without numpy's conversion of int32 positions to int64."""
    taken = np.empty(len(positions), values.dtype) if out is None else out
    values = read_only(values)
    in_slices(lambda part: _take(values, positions[part], taken[part]), len(positions))
    return taken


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
        taken[i] = values[np.uint32(positions[i])]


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
        sums[np.uint32(positions[i])] += values[i]
