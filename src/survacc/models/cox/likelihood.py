"""The partial likelihood of a Cox model, its derivatives and its residuals."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from survacc.data.cohort import Cohort
from survacc.models.cox.efron import TiedEvents
from survacc.models.cox.risk_sets import RiskSets, term_slices
from survacc.numerics.arrays import CASE, Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span, vector_sum
from survacc.numerics.elementary import exp, log
from survacc.numerics.linear_algebra import cross_products, dot
from survacc.numerics.sums import sums_by, take
from survacc.numerics.threads import in_parallel, in_slices

# Scores this far apart neither overflow nor, where rows also leave a sum, use up its 32 digits.
_WIDEST, _WIDEST_WITH_ENTRY = 300.0, 50.0
# Rows at a time, so that their scores stay in the fastest cache.
_BLOCK = 1024


class Point(NamedTuple):
    """The derivatives of the log likelihood."""

    gradient: Floats
    information: Floats
    # The diagonal of the larger of the two sums whose difference is the information.
    magnitude: Floats


class PartialLikelihood:
    """log L = Σ over cases of w x β - Σ over event times of W log D, and Efron's correction.

    D is the total risk, w exp(x β), of those at risk, and W the weight of the time's cases. Terms
    are measured from `origin`, which here is `centre`, their weighted mean. Call `value`, then
    `point`, then any other method.
    """

    def __init__(
        self, matrix: Floats, cohort: Cohort, *, efron: bool, sets: type[RiskSets] = RiskSets
    ) -> None:
        """`matrix` holds rows by terms, and `cohort.rows` points into it."""
        self._weight, case = np.ascontiguousarray(cohort.weight), cohort.status == CASE
        self._cases, self._x = case * self._weight, np.empty((matrix.shape[1], len(cohort)))
        self.centre, self.ranges, self._observed = np.empty((3, len(self._x)))

        def gather(terms: slice) -> None:
            x = self._x[terms]
            for values, out in zip(matrix.T[terms], x, strict=True):
                take(values, cohort.rows, out)
            self.centre[terms] = dot(x, self._weight) / self._weight.sum()
            x -= self.centre[terms, None]
            self.ranges[terms], self._observed[terms] = np.ptp(x, axis=1), dot(x, self._cases)

        tasks = [partial(gather, terms) for terms in term_slices(self._x)]
        self.sets: RiskSets = in_parallel(lambda: sets(cohort, case), *tasks, rows=len(cohort))[0]
        self.times, self.origin = cohort.time[self.sets.first], self.centre
        self._arranged, self._risk = self.sets.arrange(self._x), np.empty(len(cohort))
        self.mean_weight = float(self.sets.weight.sum()) / max(self.sets.subjects.sum(), 1) or 1.0
        tied = np.flatnonzero(self.sets.subjects > 1)
        self._ties = TiedEvents(self.sets, tied) if efron and len(tied) else None

    def value(self, coefficients: Floats) -> float:
        """The log likelihood, which is not finite if exp overflows."""
        value = self._weigh(coefficients)
        return value + self._ties.weigh(self._risk, self._totals) if self._ties else value

    def point(self) -> Point:
        """With m the mean of x among those at risk, and e a row's expected events, the gradient is
        Σ over cases of w x - Σ W m, and the information Σ e x xᵀ - Σ W m mᵀ."""
        weight = self._steps = self.sets.weight
        self._means = self._average()
        if ties := self._ties:
            ties.move(self._x, self._means)
            self._steps = weight.copy()  # of the hazard, times D
            self._steps[ties.times] *= 1 + ties.g
        self._expected = self._expect(self._steps, weight)
        return self._derivatives()

    def cumulative_hazard(self) -> Floats:
        """At the centre, for each of `times`."""
        return self.sets.cumulative(self._steps / self._totals_at_centre())[:-1, 0].copy()

    def is_accurate(self, coefficients: Floats) -> bool:
        """Whether the scores lie close enough together for plain sums of their exp."""
        limit = _WIDEST_WITH_ENTRY if len(self.sets.since) else _WIDEST
        is_bounded = np.abs(coefficients) @ self.ranges <= limit
        return bool(is_bounded or np.ptp(dot(self._x.T, coefficients)) <= limit)

    def scores(self, cluster: Ints | None) -> Floats:
        """Terms by clusters: the sum of weight times score residual over a cluster's rows."""
        scores = self._observed_deviations()
        for out, expected in zip(scores, self._expected_deviations(), strict=True):
            out -= expected
        self.sets.add_influence(
            self._risk, self._x, self._steps / self._totals, self._means, scores
        )
        if cluster is None:
            return scores
        count = int(cluster.max()) + 1
        return np.reshape([sums_by(cluster, each, count) for each in scores], (-1, count))

    def hazard_derivatives(self, worth: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """For the sum of the hazard's steps at the centre, each times its `worth`: each row's
        weight times the derivative by that weight, and the derivatives by β."""
        steps = worth * self._steps / self._totals_at_centre()
        squared = steps.copy()
        if ties := self._ties:
            squared[ties.times] *= 1 + ties.g + ties.variance / (1 + ties.g)
        as_case = self._cases * (steps / self.sets.weight)[self.sets.until]
        means = self._means_by_hazard() + (self.origin - self.centre)[:, None]
        return as_case - self._expect(squared, steps), -dot(means, steps)

    def _expect(self, amounts: Floats, totals: Floats) -> Floats:
        """Share each time's amount among those at risk, in proportion to their risks.

        Tied cases are at risk for only part of their time, so they return what exceeds its total.
        """
        shares = self._share(amounts)
        if self._ties:
            self._ties.take_back(amounts - totals, shares)
        return shares

    def _means_by_hazard(self) -> Floats:
        """m, where the events of a tie count by their steps of the hazard."""
        if not (ties := self._ties):
            return self._means
        means = self._means.copy()
        means[:, ties.times] += ties.gaps * ties.variance / (1 + ties.g)
        return means

    def _observed_deviations(self) -> Floats:
        """Terms by rows: w (x - m) for a case, and 0 for any other."""
        deviations = self._means.take(self.sets.until, axis=1)
        np.subtract(self._x, deviations, out=deviations)
        deviations *= self._cases
        return deviations

    # `ScaledLikelihood` has its own form of each of the methods below.

    def _weigh(self, coefficients: Floats) -> float:
        """Find each row's risk and each time's total, and give Breslow's log likelihood."""
        given = read_only(coefficients), self._x, read_only(self._weight), self._risk
        cost = len(coefficients) // 3 + 1
        in_slices(lambda rows: _find_risks(rows.start, rows.stop, *given), len(self._risk), cost)
        self._arranged_risk = self.sets.arrange(self._risk[None])[0]
        self._totals: Floats = self.sets.totals(self._arranged_risk)
        return float(self._observed @ coefficients - _sum_of_logs(self._totals, self.sets.weight))

    def _average(self) -> Floats:
        return self.sets.means(self._arranged_risk, self._arranged, self._totals)

    def _share(self, amounts: Floats) -> Floats:
        return self.sets.accumulate(amounts / self._totals, self._risk)

    def _totals_at_centre(self) -> Floats:
        return self._totals

    def _derivatives(self) -> Point:
        of_rows = cross_products(self._x, self._expected)
        information = of_rows - cross_products(self._means, self.sets.weight)
        if ties := self._ties:
            information -= cross_products(ties.gaps, ties.weight * ties.variance)
        gradient = self._observed - dot(self._means, self.sets.weight)
        return Point(gradient, information, of_rows.diagonal())

    def _expected_deviations(self) -> Iterable[Floats]:
        """Terms by rows: the sum over event times of x - m, times the events expected of a row."""
        for x, by_hazard, plain in zip(self._x, self._means_by_hazard(), self._means, strict=True):
            yield x * self._expected - self._expect(
                self._steps * by_hazard, self.sets.weight * plain
            )


@kernel
def _find_risks(low: int, high: int, b: Floats, x: Floats, weight: Floats, risk: Floats) -> None:
    """w exp(x β), which is 0 or infinite beyond the range of `exp`."""
    for first in range(low, high, _BLOCK):
        own, weights = risk[first : min(first + _BLOCK, high)], weight[first:]
        for i in span(0, len(own)):
            own[i] = 0.0
        for j in range(len(b)):
            slope, term = b[j], x[j, first:]
            for i in span(0, len(own)):
                own[i] += slope * term[i]
        for i in span(0, len(own)):
            factor = 1.0 if own[i] <= 700 else np.inf
            own[i] = weights[i] * exp(own[i]) * (0.0 if own[i] < -700 else factor)


@kernel
def _sum_of_logs(totals: Floats, weight: Floats) -> float:
    """Σ W log D, which is NaN if a total has overflowed or vanished."""
    return _add_logs(totals, weight)


@vector_sum
def _add_logs(totals: Floats, weight: Floats) -> float:
    found = 0.0
    for k in span(0, len(totals)):
        found += weight[k] * log(totals[k]) + (0.0 if 1e-307 < totals[k] < np.inf else np.nan)
    return found
