"""A Cox likelihood for scores so far apart that exp overflows, or that large risks swamp the rest.

Each weighted set is held as one line: (top, total, means...), which stands for a weight of
total x exp(top). Sets are only ever merged, never subtracted, so each keeps its own scale and all
its digits. A segment tree over the events makes that O(n log n), so this is only a fallback.
"""

import numpy as np

from survacc.models.cox.likelihood import PartialLikelihood, Point
from survacc.models.cox.sample import Sample
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel
from survacc.numerics.sums import add_at


class ScaledLikelihood(PartialLikelihood):
    """The same quantities. Scores are taken from the median, which an outlier does not move."""

    def __init__(self, sample: Sample, *, efron: bool) -> None:
        super().__init__(sample, efron=efron)
        x = sample.matrix[sample.rows]
        self.median = np.median(x, axis=0)
        self._rows = np.ascontiguousarray(np.c_[np.zeros(len(x)), self._weight, x - self.median])
        # Row i is at risk at the events from low[i] up to high[i], and a case also at its own tie.
        low = np.repeat(self.event_bounds[:-1], np.diff(sample.bounds))
        if sample.entries is not None:
            low = np.maximum(low, self._sets.since + 1)
        high = self._sets.until.astype(np.int64) + 1
        tie_ends = high[self._events]
        high[self._events] = np.searchsorted(tie_ends, tie_ends)
        self._layout = low, high, self._events, tie_ends, self._efron

    def value(self, coefficients: Floats) -> float:
        self._rows[:, 0] = np.einsum("ij,j->i", self._rows[:, 2:], coefficients)
        self._score_of_centre = ((self.centre - self.median) * coefficients).sum()
        tree = self._empty_sets(2 * len(self._events))
        _merge_rows(*self._layout, self._rows, tree)
        self._risk_sets = tree[len(self._events) :]
        top, total = self._risk_sets.T[:2]
        with np.errstate(invalid="ignore"):
            lead = self._event_weight * (self._rows[self._events, 0] - top)
        return float(lead.sum() - (self._step_weight * np.log(total)).sum())

    def point(self, value: float) -> Point:
        """The information is Σ_i (x_i - mean of the m_e that i meets) x_iᵀ times i's exposure."""
        x = self._rows[:, 2:]
        exposure, means = self._exposures(1, 0.0)
        self._of_rows = (x - means) * exposure[:, None]
        event_means = self._risk_sets.T[2:]
        tied = np.array([self._tie_means(means) for means in event_means]).reshape(
            event_means.shape
        )
        self._of_events = (x[self._events] - tied.T) * self._event_weight[:, None]
        information = np.einsum("ij,ik->jk", self._of_rows, x)
        information = (information + information.T) / 2
        return Point(value, self._of_events.sum(axis=0), information, information.diagonal())

    def scores(self, cluster: Ints | None) -> Floats:
        residuals = -self._of_rows
        residuals[self._events] += self._of_events
        if cluster is None:
            return np.ascontiguousarray(residuals.T)
        scores = np.zeros((residuals.shape[1], int(cluster.max()) + 1))
        for values, out in zip(residuals.T, scores, strict=True):
            add_at(cluster, np.ascontiguousarray(values), out)
        return scores

    def log_cumulative_hazard(self) -> tuple[Ints, Floats, Floats]:
        bounds, times, last = self._distinct_times()
        strata = np.split(self._log_steps(), self.event_bounds[1:-1])
        return bounds, times, np.concatenate(list(map(np.logaddexp.accumulate, strata)))[last]

    def cumulative_hazard(self) -> tuple[Ints, Floats, Floats]:
        bounds, times, logs = self.log_cumulative_hazard()
        return bounds, times, np.exp(logs)

    def hazard_derivatives(self) -> tuple[Floats, Floats]:
        steps, by_row = np.exp(self._log_steps()), -self._exposures(2, self._score_of_centre)[0]
        by_row[self._events] += self._event_weight * self._tie_means(steps / self._step_weight)
        means = self._risk_sets[:, 2:] + (self.median - self.centre)
        return by_row, -np.einsum("e,ej->j", steps, means)

    def _log_steps(self) -> Floats:
        top, total = self._risk_sets.T[:2]
        steps: Floats = np.log(self._step_weight / total) + (self._score_of_centre - top)
        return steps

    def _exposures(self, power: int, shift: float) -> tuple[Floats, Floats]:
        """Each row's risk times exp(shift) Σ w̄_e / D_e^power over its events; their mean m_e."""
        tree, met = self._empty_sets(2 * len(self._events)), self._empty_sets(len(self._rows))
        leaves = tree[len(self._events) :]
        leaves[:] = self._risk_sets
        leaves[:, 0] *= -power
        leaves[:, 1] = self._step_weight / leaves[:, 1] ** power
        _merge_events(*self._layout, tree, met)
        return self._weight * met[:, 1] * np.exp(self._rows[:, 0] + met[:, 0] + shift), met[:, 2:]

    def _empty_sets(self, count: int) -> Floats:
        sets = np.zeros((count, self._rows.shape[1]))
        sets[:, 0] = -np.inf
        return sets


@inner
def _merge(sets: Floats, k: int, others: Floats, j: int, share: float) -> None:
    """Add a share of the set others[j] to sets[k]."""
    if others[j, 1] == 0:
        return
    own, other = sets[k, 1], share * others[j, 1]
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
def _merge_rows(
    low: Ints, high: Ints, events: Ints, tie_ends: Ints, efron: float, rows: Floats, tree: Floats
) -> None:
    """Leave each event's risk set in its leaf. Node 0 is spare, and collects tied cases."""
    size = len(events)
    for i in range(len(rows)):
        left, right = low[i] + size, high[i] + size
        while left < right:
            if left & 1:
                _merge(tree, left, rows, i, 1.0)
            if right & 1:
                _merge(tree, right - 1, rows, i, 1.0)
            left, right = (left + 1) >> 1, right >> 1
    for node in range(2, 2 * size):
        _merge(tree, node, tree, node >> 1, 1.0)
    first = 0
    while first < size:
        end = tie_ends[first]
        tree[0, 0], tree[0, 1] = -np.inf, 0.0
        for e in range(first, end):
            _merge(tree, 0, rows, events[e], 1.0)
        for e in range(first, end):
            _merge(tree, size + e, tree, 0, 1 - efron * (e - first) / (end - first))
        first = end


@kernel
def _merge_events(
    low: Ints, high: Ints, events: Ints, tie_ends: Ints, efron: float, tree: Floats, rows: Floats
) -> None:
    """The reverse: give each row the set of the leaves whose events it is at risk at."""
    size = len(events)
    for node in range(2 * size - 1, 1, -1):
        _merge(tree, node >> 1, tree, node, 1.0)
    for i in range(len(rows)):
        left, right = low[i] + size, high[i] + size
        while left < right:
            if left & 1:
                _merge(rows, i, tree, left, 1.0)
            if right & 1:
                _merge(rows, i, tree, right - 1, 1.0)
            left, right = (left + 1) >> 1, right >> 1
    first = 0
    while first < size:
        end = tie_ends[first]
        tree[0, 0], tree[0, 1] = -np.inf, 0.0
        for e in range(first, end):
            _merge(tree, 0, tree, size + e, 1 - efron * (e - first) / (end - first))
        for e in range(first, end):
            _merge(rows, events[e], tree, 0, 1.0)
        first = end
