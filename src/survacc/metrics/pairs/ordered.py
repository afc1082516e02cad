"""Shares of the pairs in which one row leaves the risk set before the other."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.scores import Scores
from survacc.metrics.pairs.sweeps import Entering, sweep_earlier, sweep_later, take_off_possible
from survacc.numerics.arrays import COMPETING, NO_FLOATS, Floats, Ints
from survacc.numerics.sums import add_at, take
from survacc.numerics.threads import MIN_ROWS, in_slices, task_map, thread_map
from survacc.numerics.tree import new_tree

# Rows times levels of the tree. Less work than this is done before a second thread has started.
_MIN_WORK_TO_HALVE = 350_000
_MOST_STRETCHES = 8
# The share of a weight that may be rounded away, to make sums of weights exact.
_PRECISION = 1e-9
_Arguments: TypeAlias = tuple[Ints, Floats, Ints, Entering | None, Ints, np.ndarray, np.ndarray]


class OrderedPairs:
    """Pairs (i, j) of one stratum with j at risk when i leaves, weighing `first[i] * second[j]`.

    `possible` is each group's weight of pairs, and `earned` that of the pairs in which i has the
    higher rank, ties at half. A row's surplus, for a given share, is the sum over its pairs of
    weight * (what the pair earns - share): over `possible`, its influence on that share.

    Weights are floats, or counts of 0 and 1 as uint8, which are swept faster.
    """

    def __init__(
        self,
        cohort: Cohort,
        scores: Scores,
        first: np.ndarray,
        second: np.ndarray,
        by_row: bool,
        possible_by_row: bool = False,
    ) -> None:
        self._cohort, self._data = cohort, _arguments(cohort, scores.ranks, first, second)
        self._first, self._n_ranks = first, scores.n_ranks
        self.row_earned = np.empty(len(cohort)) if by_row else NO_FLOATS
        possible_by_row |= by_row and cohort.entry is not None
        self.row_possible = np.empty(len(cohort)) if possible_by_row else NO_FLOATS

        def sweep(stretch: tuple[int, int]) -> Floats:
            totals, tree = np.zeros((2, len(cohort.bounds) - 1)), new_tree(self._n_ranks, second)
            sweep_later(*self._data, *stretch, tree, totals, self.row_earned, self.row_possible)
            return totals

        stretches = _stretches(cohort, self._n_ranks, entry_cost=1)
        totals = reduce(np.add, thread_map(sweep, stretches, rows=len(cohort)))
        self.earned, self.possible = cohort.pooled(totals[0]), cohort.pooled(totals[1])

    def surplus_as_first(self, share: Floats) -> Floats:
        """Takes over the memory of the sums by row, so it can be called once."""
        surplus, possible = self.row_earned, self.row_possible
        del self.row_earned, self.row_possible
        if len(possible):
            possible *= self._cohort.per_row(share)
            surplus -= possible
        else:
            take_off_possible(
                *self._data[:3], *self._data[-2:], self._cohort.per_stratum(share), surplus
            )
        return surplus

    def add_surplus_as_second(self, share: Floats, surplus: Floats) -> None:
        cohort = self._cohort
        before_entry = np.empty(0 if cohort.entry is None else len(cohort))

        def sweep(stretch: tuple[int, int]) -> None:
            tree = new_tree(self._n_ranks, self._first)
            sums = cohort.per_stratum(share), surplus, before_entry
            sweep_earlier(*self._data, *stretch, tree, *sums)

        stretches = _stretches(cohort, self._n_ranks, entry_cost=0.4)
        # Two trees of floats would be the largest part of a large job's memory.
        each = thread_map if self._first.dtype == np.uint8 else task_map
        list(each(sweep, stretches, rows=len(cohort)))
        if cohort.entry is not None:
            rows = cohort.entry.rows
            in_slices(lambda k: add_at(rows[k], before_entry[k], surplus), len(rows))

    def surplus(self, share: Floats) -> Floats:
        surplus = self.surplus_as_first(share)
        self.add_surplus_as_second(share, surplus)
        return surplus


def share_ranked_right(cohort: Cohort, ranks: Ints, first: np.ndarray) -> float:
    """`earned / possible` for one small group, whose rows are second with their own weights."""
    totals, weight, size = np.zeros((2, len(cohort.bounds) - 1)), cohort.compact_weight, len(ranks)
    room = new_tree(size, weight), totals, NO_FLOATS, NO_FLOATS
    sweep_later(*_arguments(cohort, ranks, first, weight), 0, size, *room)
    earned, possible = map(sum, totals.tolist())
    return min(max(float(earned / possible), 0.0), 1.0) if possible else math.nan


def _arguments(cohort: Cohort, ranks: Ints, first: np.ndarray, second: np.ndarray) -> _Arguments:
    entries = None
    if (entry := cohort.entry) is not None:
        # In the order of entry, the sweeps can tell early which part of the tree to fetch.
        entries = entry.positions, take(ranks, entry.rows), take(second, entry.rows)
    return cohort.bounds, cohort.time, cohort.status, entries, ranks, first, second


def against_controls(cohort: Cohort, scores: Scores) -> tuple[Floats, Floats]:
    """For each row with an event, what its pairs with the controls at its time earn and weigh."""
    # Under one status, all events of a time leave together, so none is another's control.
    together = cohort.changed(status=np.maximum(cohort.status, COMPETING))
    weight = cohort.compact_weight
    parts = _exact_parts(weight) if cohort.is_weighted and cohort.entry else iter([weight])
    pairs = OrderedPairs(together, scores, weight, next(parts), by_row=True, possible_by_row=True)
    for part in parts:
        more = OrderedPairs(together, scores, weight, part, by_row=True, possible_by_row=True)
        pairs.row_earned += more.row_earned
        pairs.row_possible += more.row_possible
    return pairs.row_earned, pairs.row_possible


def _exact_parts(weight: Floats) -> Iterator[Floats]:
    """Arrays, usually one, whose sums have no round-off, and that add up to within
    `_PRECISION` of the weights.

    Otherwise heavy rows that leave the tree would leave behind more than the light ones weigh.
    """
    rest = weight
    while True:
        unit = 4 * np.spacing(np.abs(rest).sum())
        yield (part := np.rint(rest / unit) * unit)
        rest = rest - part
        if (np.abs(rest) <= _PRECISION * weight + 4 * np.spacing(0)).all():
            return


def _stretches(cohort: Cohort, n_ranks: int, entry_cost: float) -> list[tuple[int, int]]:
    """The positions to sweep side by side. They depend on the data alone, and so do the bits."""
    if (n := len(cohort)) < MIN_ROWS or n * math.log(n_ranks + 15, 16) < _MIN_WORK_TO_HALVE:
        return [(0, n)]
    if np.diff(bounds := cohort.bounds).max() * _MOST_STRETCHES < n:
        # Cuts between strata cost nothing, and several let a faster thread do more.
        cuts = bounds[bounds.searchsorted(np.linspace(0, n, _MOST_STRETCHES + 1))].tolist()
        return list(pairwise(cuts))
    cut = n // 2
    if cohort.entry is not None:
        # Entries, each `entry_cost` times the work of an exit, crowd at the start.
        positions = cohort.entry.positions
        cut = bisect_left(
            range(n - 1),
            n * (1 + entry_cost) / 2,
            key=lambda at: at + entry_cost * int(positions.searchsorted(np.int32(at))),
        )
    start = cohort.bounds[np.searchsorted(cohort.bounds, cut, side="right") - 1]
    cut = int(start + np.searchsorted(cohort.time[start:cut], cohort.time[cut]))
    return [(0, cut), (cut, n)]
