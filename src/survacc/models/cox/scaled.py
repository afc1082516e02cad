"""A Cox likelihood for scores so far apart that exp overflows, or that large risks swamp the rest.

Each weighted set is held as one line: (top, total, means...), which stands for a weight of
total x exp(top). Sets are only ever merged, never subtracted, so each keeps its own scale and all
its digits. A segment tree over the event times makes that O(n log n), so this is only a fallback.
"""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.models.cox.likelihood import PartialLikelihood, Point
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel
from survacc.numerics.linear_algebra import dot


class ScaledLikelihood(PartialLikelihood):
    """The same quantities. Terms are measured from their median, which no outlier moves."""

    def __init__(self, matrix: Floats, cohort: Cohort, *, efron: bool) -> None:
        super().__init__(matrix, cohort, efron=efron)
        x = matrix[cohort.rows]
        self.origin = np.median(x, axis=0)
        self._x = np.ascontiguousarray((x - self.origin).T)
        # Row i is at risk at the event times from low[i] up to high[i].
        low = np.repeat(self.sets.bounds[:-1], np.diff(cohort.bounds))
        low = np.maximum(low, self.sets.since + 1) if len(self.sets.since) else low
        self._ranges = low, self.sets.until + 1

    def log_cumulative_hazard(self) -> Floats:
        """The log of `cumulative_hazard`, which floats can hold even where the hazard is huge."""
        steps = np.log(self._steps / self._totals) + (self._score_of_centre - self._tops)
        strata = np.split(steps, self.sets.bounds[1:-1])
        return np.concatenate(list(map(np.logaddexp.accumulate, strata)))

    def _weigh(self, coefficients: Floats) -> float:
        self._scores = dot(self._x.T, coefficients)
        self._score_of_centre = (self.centre - self.origin) @ coefficients
        rows = np.column_stack([self._scores, self._weight, self._x.T]).copy()
        tree = _empty_sets(2 * len(self.times), rows.shape[1])
        _merge_ranges(*self._ranges, rows, tree, True)
        self._tops, self._totals, *_ = self._risk_sets = tree[len(self.times) :].T
        # Only the risks of cases are read, each on the scale of its own time.
        leads = np.where(self._cases > 0, self._scores - self._tops[self.sets.until], 0)
        self._risk = self._cases * np.exp(leads)
        return float(dot(leads, self._cases) - dot(np.log(self._totals), self.sets.weight))

    def _average(self) -> Floats:
        return self._risk_sets[2:].copy()

    def _share(self, amounts: Floats) -> Floats:
        return self._share_with_means(amounts, self._means[:0])[0]

    def _totals_at_centre(self) -> Floats:
        totals: Floats = self._totals * np.exp(self._tops - self._score_of_centre)
        return totals

    def _derivatives(self) -> Point:
        """Sums of deviations from m keep the digits that a difference of two sums would lose."""
        information = dot(self._x, self._expected_deviations())
        information = (information + information.T) / 2
        return Point(self._observed_deviations().sum(axis=1), information, information.diagonal())

    def _expected_deviations(self) -> Floats:
        by_hazard = self._means_by_hazard()
        shares, means = self._share_with_means(self._steps, by_hazard)
        deviations: Floats = (self._x - means) * shares + self._x * (self._expected - shares)
        if self._ties:
            excess = self.sets.weight * self._means - self._steps * by_hazard
            for amounts, out in zip(excess, deviations, strict=True):
                self._ties.take_back(amounts, out)
        return deviations

    def _share_with_means(self, amounts: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Each row's share of the amounts, and the mean of the times' values in that share."""
        tree, rows = (_empty_sets(n, 2 + len(values)) for n in (2 * len(amounts), len(self._risk)))
        tree[len(amounts) :] = np.column_stack([-self._tops, amounts / self._totals, values.T])
        _merge_ranges(*self._ranges, rows, tree, False)
        return self._weight * rows[:, 1] * np.exp(self._scores + rows[:, 0]), rows.T[2:].copy()


def _empty_sets(count: int, width: int) -> Floats:
    sets = np.zeros((count, width))
    sets[:, 0] = -np.inf
    return sets


@inner
def _merge(sets: Floats, k: int, others: Floats, j: int) -> None:
    """Add the set others[j] to sets[k]."""
    if others[j, 1] == 0:
        return
    own, other = sets[k, 1], others[j, 1]
    if sets[k, 0] < others[j, 0]:
        own *= np.exp(sets[k, 0] - others[j, 0])
        sets[k, 0] = others[j, 0]
    else:
        other *= np.exp(others[j, 0] - sets[k, 0])
    sets[k, 1] = own + other
    # Start from the heavier mean, so that a set of no weight leaves it exactly as it is.
    lighter = min(own, other) / (own + other)
    for term in range(2, sets.shape[1]):
        a, b = sets[k, term], others[j, term]
        sets[k, term] = a + lighter * (b - a) if own >= other else b + lighter * (a - b)


@kernel
def _merge_ranges(low: Ints, high: Ints, rows: Floats, tree: Floats, to_leaves: bool) -> None:
    """Add each row to the leaves of its range or, the other way, those leaves to the row."""
    size = len(tree) // 2
    if not to_leaves:
        for node in range(2 * size - 1, 1, -1):
            _merge(tree, node >> 1, tree, node)
    for i in range(len(rows)):
        left, right = low[i] + size, high[i] + size
        while left < right:
            for node, is_part in ((left, left & 1), (right - 1, right & 1)):
                if is_part and to_leaves:
                    _merge(tree, node, rows, i)
                elif is_part:
                    _merge(rows, i, tree, node)
            left, right = (left + 1) >> 1, right >> 1
    if to_leaves:
        for node in range(2, 2 * size):
            _merge(tree, node, tree, node >> 1)
