"""The partial likelihood of a Cox model, its derivatives and its residuals."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import call
from typing import Any

import numpy as np

from survacc.models.cox import algebra, sweeps
from survacc.models.cox.sample import RiskSets, Sample
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.sums import add_at, take
from survacc.numerics.threads import in_slices, thread_map

# Sums are taken in pieces of this many rows, whatever the number of threads that share them.
_PIECE = 1 << 17
# Scores this far apart neither overflow nor, where rows also leave a sum, use up its 32 digits.
_WIDEST, _WIDEST_WITH_ENTRY = 300.0, 50.0


@dataclass(frozen=True)
class Point:
    """The log likelihood at some coefficients, and its derivatives."""

    value: float
    gradient: Floats
    information: Floats
    # The diagonal of the larger of the two sums whose difference is the information.
    magnitude: Floats


class PartialLikelihood:
    """log L = sum over events e of w_e x_e β - w̄_e log D_e.

    D_e is the sum of w exp(x β) over those at risk, less Efron's share of the events tied with e,
    and w̄_e is the mean weight of those events. Covariates are centred at their weighted mean.
    """

    def __init__(self, sample: Sample, *, efron: bool) -> None:
        self._efron = float(efron)
        events, size, terms = np.flatnonzero(sample.case), len(sample.rows), sample.matrix.shape[1]
        self.event_bounds = np.searchsorted(events, sample.bounds)
        self.event_times = sample.time[events]
        self._weight = np.ascontiguousarray(sample.weight)
        self._events, self._event_weight = events, sample.weight[events]
        self.mean_weight = float(self._event_weight.mean()) if len(events) else 1.0
        self._spread = self._weight_spread = 0.0
        if sample.entries is not None and size:
            self._weight_spread = float(np.log(self._weight.max()) - np.log(self._weight.min()))
        self._x = np.empty((terms, size))
        self.centre, self.reach, self._observed = np.empty((3, terms))
        gather = partial(
            self._gather, sample.matrix, sample.rows.astype(np.intp), self._weight.sum()
        )
        tasks: list[Callable[[], Any]] = [partial(RiskSets.of, sample)]
        tasks += [partial(gather, part) for part in self._parts]
        sets, *_ = thread_map(call, tasks, rows=size)
        self._sets: RiskSets = sets
        self._step_weight = self._tie_means(self._event_weight)

        self._risk, self._exposure = np.empty(size), np.empty(size)
        self._changing_x, changes = self._sets.signed(self._x), self._sets.rows
        self._changing_risk = self._risk if changes is None else np.empty(len(changes))
        self._means = np.empty((terms, len(events) + 1))
        self._cumulative = np.zeros((len(events) + 1, 2))
        self._totals = np.empty((1, len(events) + 1))
        self._steps = np.empty(len(events))

    def _gather(self, matrix: Floats, rows: Ints, total_weight: float, part: slice) -> None:
        x = np.take(matrix.T[part], rows, axis=1, out=self._x[part], mode="clip")
        self.centre[part] = np.einsum("ji,i->j", x, self._weight) / total_weight
        x -= self.centre[part, None]
        self.reach[part] = x.max(axis=1) - x.min(axis=1)
        self._observed[part] = np.einsum(
            "ji,i->j", x.take(self._events, axis=1), self._event_weight
        )

    @property
    def _parts(self) -> list[slice]:
        """The terms one by one or, if they are short, all at once."""
        terms, rows = self._x.shape
        return [slice(None)] if rows < _PIECE // 8 else [slice(j, j + 1) for j in range(terms)]

    def _by_term(self, function: Callable[[slice], None]) -> None:
        list(thread_map(function, self._parts, rows=self._x.shape[1]))

    def _tie_means(self, values: Floats) -> Floats:
        """Each event's value, averaged over the events at its time."""
        means = np.array(values)
        sweeps.average_ties(self._sets.ties, means)
        return means

    def value(self, coefficients: Floats) -> float:
        """The log likelihood: not finite if exp overflows. The other methods go on from here."""
        risk, totals = self._risk, self._totals[0, :-1]
        self._spread = self._weight_spread + float((np.abs(coefficients) * self.reach).sum())

        def exponentiate(part: slice) -> None:
            np.exp(risk[part], out=risk[part])
            risk[part] *= self._weight[part]

        algebra.combine(self._x, coefficients, risk)
        with np.errstate(all="ignore"):
            in_slices(exponentiate, len(risk))
            if self._sets.rows is not None:
                take(risk, self._sets.rows, self._changing_risk)
            self._sum(self._sets.signs[None], self._totals)
            logs = np.log(totals, out=self._steps)
            logs *= self._step_weight
            value = (self._observed * coefficients).sum() - logs.sum()
            np.divide(self._step_weight, totals, out=self._steps)
        return float(value)

    def point(self, value: float) -> Point:
        """Add the derivatives to the latest `value`.

        With m_e the mean of x at event e and H_i the hazard that row i is exposed to, the gradient
        is Σ w_e x_e - Σ w̄_e m_e and the information Σ w_i exp(x_i β) H_i x_i x_iᵀ - Σ w̄_e m_e
        m_eᵀ.
        """

        def average(part: slice) -> None:
            means = self._means[part]
            self._sum(self._changing_x[part], means)
            with np.errstate(all="ignore"):
                means[:, :-1] /= self._totals[0, :-1]

        self._by_term(average)
        self._expose(self._steps, self._cumulative, self._exposure)
        _, of_rows = _moments(self._x, self._exposure)
        expected, of_events = _moments(self._means, self._step_weight)
        return Point(value, self._observed - expected, of_rows - of_events, of_rows.diagonal())

    def cumulative_hazard(self) -> tuple[Ints, Floats, Floats]:
        """The bounds of the strata, the distinct event times, and the hazard at the centre."""
        bounds, times, last = self._distinct_times()
        return bounds, times, self._cumulative[:, 0][last]

    def log_cumulative_hazard(self) -> tuple[Ints, Floats, Floats] | None:
        """The same as logs, where floats may not hold the hazard itself."""
        return None

    def _distinct_times(self) -> tuple[Ints, Floats, Ints]:
        """The bounds of the strata, the distinct event times, and the last event of each."""
        last = np.flatnonzero(self._sets.until[self._events] == np.arange(len(self._events)))
        return np.searchsorted(last, self.event_bounds), self.event_times[last], last

    def is_accurate(self, coefficients: Floats) -> bool:
        """Whether the scores lie close enough together for plain sums of their exp."""
        limit = _WIDEST if self._sets.rows is None else _WIDEST_WITH_ENTRY
        if (np.abs(coefficients) * self.reach).sum() <= limit:
            return True
        scores = np.empty_like(self._risk)
        algebra.combine(self._x, coefficients, scores)
        return bool(np.ptp(scores) <= limit)

    def score_variance(self, cluster: Ints | None) -> Floats:
        """Σ over clusters of U Uᵀ, for the U of `scores`."""
        scores = self.scores(cluster)
        return _moments(scores, np.ones(scores.shape[1]))[1]

    def hazard_derivatives(self) -> tuple[Floats, Floats]:
        """For the final hazard at the centre, Σ_e w̄_e / D_e, of one stratum without late entry:
        each row's weight times the derivative by that weight, and the derivatives by β."""
        totals, by_row = self._totals[0, :-1], np.empty_like(self._risk)
        self._expose(-self._steps / totals, np.zeros_like(self._cumulative), by_row)
        by_row[self._events] += self._event_weight * self._tie_means(1 / totals)
        return by_row, -(self._means[:, :-1] * self._steps).sum(axis=1)

    def scores(self, cluster: Ints | None) -> Floats:
        """Terms by clusters: U, the sum of weight times score residual over a cluster's rows.

        Row i's residual is x_i - m_e at its own event, less exp(x_i β) Σ_e (x_i - m_e) dH_e.
        """
        count = len(self._risk) if cluster is None else int(cluster.max()) + 1
        scores = np.zeros((len(self._x), count))

        def fill(part: slice) -> None:
            cumulative = np.zeros(self._cumulative.shape)
            for x, means, out in zip(
                self._x[part], self._means[part, :-1], scores[part], strict=True
            ):
                residual = out if cluster is None else np.empty_like(self._risk)
                self._expose(self._steps * means, cumulative, residual)
                events = self._events, self._event_weight, self._tie_means(means)
                sweeps.finish_residuals(x, self._exposure, *events, residual)
                if cluster is not None:
                    add_at(cluster, residual, out)

        self._by_term(fill)
        return scores

    def _sum(self, x: np.ndarray, out: Floats) -> None:
        self._sets.sum(self._efron, self._changing_risk, self._spread, x, out)

    def _expose(self, steps: Floats, cumulative: Floats, out: Floats) -> None:
        sweeps.cumulate(self.event_bounds, steps, cumulative)
        rows: tuple[Any, ...] = self._sets.since, self._sets.until, self._risk, out
        in_slices(lambda part: sweeps.exposures(cumulative, *(x[part] for x in rows)), len(out))
        sweeps.leave_early(self._sets.ties, self._efron, self._risk, steps, out)


def _moments(x: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Σ w x and Σ w x xᵀ."""

    def piece(start: int) -> tuple[Floats, Floats]:
        first, second = np.zeros(len(x)), np.zeros((len(x), len(x)))
        algebra.moments(x, weight, start, min(start + _PIECE, len(weight)), first, second)
        return first, second

    pieces = thread_map(piece, range(0, max(len(weight), 1), _PIECE), rows=len(weight))
    first, second = next(pieces)
    for more in pieces:
        first += more[0]
        second += more[1]
    return first, second
