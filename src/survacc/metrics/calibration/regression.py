"""Fit risk = 1 - exp(-exp(b0 + b1 term1 + ...)) by Newton's method, in all groups at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from survacc.metrics.calibration.cox_sweep import sweep_times, work_space
from survacc.metrics.calibration.spline import combined
from survacc.metrics.calibration.sweeps import add_to_bins, sweep_outcomes
from survacc.numerics.arrays import NO_FLOATS, Bools, Floats, Ints
from survacc.numerics.caching import cached
from survacc.numerics.compiled import kernel
from survacc.numerics.sums import dot

_MAX_PASSES = 100
# Newton's method squares its error, so a last step this short leaves round-off. A step is
# measured against 1 + |coefficient|.
_CONVERGED = 1e-7
# Where the likelihood is nearly straight, a step would go out of all bounds.
_LONGEST_STEP = 4.0
# A term is collinear when those before it leave this share of its square, and constant when its
# variance is that of round-off.
_COLLINEAR, _CONSTANT = 1e-11, 1e-18
# Strata of this size start from the fit to so many bins, which mostly leaves one pass. Cox's
# method needs the times, and starts from the fit to one row in so many.
_LARGE, _BINS, _THINNING = 60_000, 32768, 23


@dataclass(eq=False)
class Rows:
    """What is fitted. Each stratum has an intercept, and the strata of a group share the slopes."""

    method: str
    bounds: Ints  # of the strata
    strata: Ints  # group g has the strata `strata[g]:strata[g + 1]`
    terms: Floats  # terms by rows
    mass: Floats
    outcome: Floats  # 0 or 1, a pseudo-value, or for Cox's method a number of events
    time: Floats  # for Cox's method
    order: Ints | None = None  # each row's position among those that it was taken from

    def take(self, positions: Ints, bounds: Ints, strata: Ints) -> "Rows":
        terms, mass, outcome, time = (
            x.take(positions, axis=-1) if len(x) else x
            for x in (self.terms, self.mass, self.outcome, self.time)
        )
        return Rows(self.method, bounds, strata, terms, mass, outcome, time, positions)

    @cached
    def coarse(self) -> "Rows | None":
        """Far fewer rows with nearly the same fit, if there are many."""
        count = len(self.bounds) - 1
        if len(self.mass) <= _LARGE * count:
            return None
        if self.method == "cox":
            some = np.arange(0, len(self.mass), _THINNING)
            return self.take(some, -(-self.bounds // _THINNING), self.strata)
        sums = np.zeros((count, _BINS, 2 + len(self.terms)))
        add_to_bins(self.bounds, self.terms, self.mass, self.outcome, sums)
        is_filled = sums[:, :, 0] > 0
        bounds, totals = np.append(0, is_filled.sum(axis=1).cumsum()), sums[is_filled].T.copy()
        totals[1:] /= totals[0]
        return Rows(self.method, bounds, self.strata, totals[2:], totals[0], totals[1], NO_FLOATS)


class Fit(NamedTuple):
    rows: Rows
    coefficients: Floats  # by stratum; NaN without a finite fit, and 0 for a term that is left out
    rank: Ints  # by group, the number of slopes that the rows can tell apart
    # Least squares has an expected information and then an exact one, and a likelihood just one.
    information: Floats  # by stratum and kind, in the lower triangle
    inverse: Floats  # by group and kind, of that on the slopes once the intercepts are fitted
    scores: Floats

    def influence(self, gradient: Floats) -> Floats:
        """The derivatives by log mass of a function of the coefficients, from its gradient in each
        group. Only a group of one stratum can have a gradient by the intercept."""
        rows, sizes = self.rows, np.diff(self.rows.strata)
        column, inverse = self.information[:, 0, :, 0], self.inverse[:, 0].repeat(sizes, 0)
        total = np.where(column[:, 0] > 0, column[:, 0], np.inf)
        means, gradient = column[:, 1:] / total[:, None], gradient.repeat(sizes, 0)
        slopes = gradient[:, 1:] - gradient[:, :1] * means
        direction = np.empty(gradient.shape)
        direction[:, 1:] = (inverse * slopes[:, None]).sum(axis=2)
        direction[:, 0] = gradient[:, 0] / total - (direction[:, 1:] * means).sum(axis=1)
        if rows.method == "cox":
            direction = np.column_stack([np.zeros(len(direction)), direction])
            found = combined(rows.bounds, direction, self.scores, NO_FLOATS)
        else:
            found = combined(rows.bounds, direction, rows.terms[: means.shape[1]], self.scores[0])
        if rows.order is not None:
            found[rows.order] = found.copy()
        return found

    def influence_of(self, term: int) -> Floats:
        gradient = np.zeros((len(self.rank), self.information.shape[2]))
        gradient[:, term] = 1
        return self.influence(gradient)

    def exact(self) -> "Fit":
        return self._replace(information=self.information[:, -1:], inverse=self.inverse[:, -1:])


def fit(rows: Rows, start: Floats, free: int, influence: bool) -> Fit:
    """Fit the first `free` coefficients, and hold the others. A stratum that starts from NaN is
    left out. If the search from `start` fails, another begins from 0."""
    count, groups, n = len(start), len(rows.strata) - 1, len(rows.mass)
    if rows.coarse is not None:
        near = fit(rows.coarse, start, free, False).coefficients
        start = np.where(np.isnan(near), start, near)
    terms = rows.terms[: start.shape[1] - 1]
    b, is_open, is_cox = start.copy(), start[:, 0] == start[:, 0], rows.method == "cox"
    information = np.zeros((count, 1 + (rows.method == "pseudo"), free, free))
    sums = np.zeros(count), np.zeros((count, free)), information
    scores = np.empty((free if is_cox else 1, n * influence))
    given = rows.bounds, terms, rows.mass, rows.outcome
    sweep: Callable[..., None] = partial(sweep_outcomes, rows.method == "pseudo" or None, *given)
    if is_cox:
        sweep = partial(sweep_times, *given, rows.time, work_space(rows.bounds, free))
    # By kind of information: each stratum's step, and each group's inverse and rank.
    kinds = information.shape[1]
    steps, inverse = np.zeros((count, kinds, free)), np.zeros((groups, kinds, free - 1, free - 1))
    ranks, (rank, passes) = np.zeros((groups, kinds), np.int64), np.zeros((2, groups), np.int64)
    state, goes_on = (np.zeros((count, free)), np.zeros(groups), passes, rank), True
    while goes_on:
        for each in sums:
            each[is_open] = 0
        sweep(is_open, b, *sums, scores)
        _solve(rows.strata, is_open, *sums[1:], steps, inverse, ranks)
        goes_on = _advance(rows.strata, is_open, b, sums[0], information, steps, ranks, *state)
    for s in np.flatnonzero(np.isnan(start[:, 0])) if influence else ():
        scores[:, rows.bounds[s] : rows.bounds[s + 1]] = 0
    return Fit(rows, b, rank, information, inverse, scores)


@kernel
def _advance(
    strata: Ints,
    is_open: Bools,
    b: Floats,
    value: Floats,
    information: Floats,
    steps: Floats,
    ranks: Ints,
    last: Floats,
    floor: Floats,
    passes: Ints,
    rank: Ints,
) -> bool:
    """Take a step in each open group, or halve the `last` one if it lost. Gives whether any group
    stays open. Under separation the steps never become short."""
    free, goes_on = last.shape[1], False
    for g in range(len(strata) - 1):
        # The exact information gives the better step, unless it is not positive definite.
        kind = ranks.shape[1] - 1 if ranks[g, -1] == ranks[g, 0] else 0
        total, mass, length, is_active = 0.0, 0.0, 0.0, False
        for s in range(strata[g], strata[g + 1]):
            total, mass = total + value[s], mass + information[s, 0, 0, 0]
            for j in range(free if is_open[s] else 0):
                length, is_active = length + (steps[s, kind, j] / (1 + abs(b[s, j]))) ** 2, True
        if not is_active:
            continue
        is_first, is_retry = passes[g] % _MAX_PASSES == 0, passes[g] >= _MAX_PASSES
        passes[g] += 1
        has_failed, has_gained = passes[g] % _MAX_PASSES == 0, is_first or total >= floor[g]
        if has_gained:
            floor[g] = total - 1e-10 * abs(total) - 1e-12 * mass  # round-off hides the last gains
            rank[g] = ranks[g, 0] if is_first else rank[g]
            # Only from 0, where no row outweighs another, does a low rank mean collinear terms.
            least = max(rank[g], 0) if is_retry else free - 1
            has_failed |= ranks[g, 0] < least or not length < np.inf
        is_closed = is_retry if has_failed else has_gained and length < _CONVERGED**2
        passes[g], goes_on = _MAX_PASSES if has_failed else passes[g], goes_on or not is_closed
        share = min(_LONGEST_STEP / np.sqrt(length), 1.0)
        for s in range(strata[g], strata[g + 1]):
            for j in range(free if is_open[s] else 0):
                last[s, j] = share * steps[s, kind, j] if has_gained else last[s, j] / 2
                moved = b[s, j] + (last[s, j] if has_gained else -last[s, j])
                b[s, j] = moved if not has_failed else np.nan if is_retry else 0.0
            is_open[s] &= not is_closed
    return goes_on


@kernel
def _solve(
    strata: Ints,
    is_open: Bools,
    gradient: Floats,
    information: Floats,
    steps: Floats,
    inverses: Floats,
    ranks: Ints,
) -> None:
    """Newton's steps, with 0 for each collinear term. The rank is the number of the other slopes,
    or -1 if the information on an intercept is not positive."""
    size, kinds = inverses.shape[2], ranks.shape[1]
    pull = np.empty(size)
    for place in range(len(ranks) * kinds):
        g, m = place // kinds, place % kinds
        low, high, inverse, rank = strata[g], strata[g + 1], inverses[g, m], 0
        while low < high and not is_open[low]:
            low += 1
        if low == high:
            continue
        # Fitting a stratum's intercept centres its terms.
        for j in range(size):
            for k in range(size):
                total = 0.0
                for s in range(low, high):
                    h = information[s, m]
                    if is_open[s]:
                        total += (
                            h[max(j, k) + 1, min(j, k) + 1] - h[j + 1, 0] / h[0, 0] * h[k + 1, 0]
                        )
                inverse[j, k] = total
        # Gauss-Jordan elimination, in place.
        for j in range(size):
            least = total = 0.0
            for s in range(low, high):
                h = information[s, m]
                if is_open[s]:
                    least += _COLLINEAR * abs(h[j + 1, j + 1]) + _CONSTANT * h[0, 0]
                    total += gradient[s, j + 1] - h[j + 1, 0] / h[0, 0] * gradient[s, 0]
            scale = 1 / inverse[j, j] if inverse[j, j] > least else 0.0
            rank, inverse[j, j], pull[j] = rank + (scale > 0), 1.0, total
            for k in range(size):
                inverse[j, k] *= scale
            for i in range(size):
                if i != j:
                    factor, inverse[i, j] = inverse[i, j], 0.0
                    for k in range(size):
                        inverse[i, k] -= factor * inverse[j, k]
        for s in range(low, high):
            h, rest = information[s, m], gradient[s, 0]
            for j in range(size):
                steps[s, m, j + 1] = dot(inverse[j], pull, 0, size)
                rest -= steps[s, m, j + 1] * h[j + 1, 0]
            steps[s, m, 0], rank = rest / h[0, 0], -1 if is_open[s] and not h[0, 0] > 0 else rank
        ranks[g, m] = rank
