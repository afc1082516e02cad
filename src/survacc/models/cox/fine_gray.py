"""The risk sets of the Fine-Gray model, as R's `crr` has them.

Whoever has a competing event at time T stays at risk at each later t, with weight G(t-) / G(T-).
That weight is a product of one factor for the row and one for the time, so running sums suffice.
G is the Kaplan-Meier curve of censoring in the stratum. An event is at risk of it at its time.
"""

import numpy as np

from survacc.data.cohort import Cohort
from survacc.models.cox.risk_sets import RiskSets, term_slices
from survacc.numerics.arrays import CASE, CENSORED, COMPETING, Bools, Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.sums import take
from survacc.numerics.threads import thread_map


class FineGraySets(RiskSets):
    def __init__(self, cohort: Cohort, case: Bools) -> None:
        super().__init__(cohort, case)
        self._outcome = cohort.bounds, cohort.time, cohort.status, read_only(cohort.weight)
        uncensored, self._at_risk = np.empty(len(cohort)), np.empty(len(cohort))
        _censoring(*self._outcome, self._at_risk, uncensored)
        self._competing = np.flatnonzero(cohort.status == COMPETING)
        self._of_rows = 1 / take(uncensored, self._competing)
        self._of_times = take(uncensored, self.first)
        # Competing events are numbered too, with their own bounds. A sum over them has a spare
        # slot before each stratum, and a sum over later event times one after it.
        self._competing_bounds = self._competing.searchsorted(cohort.bounds)
        strata = np.arange(len(cohort.bounds) - 1)
        earlier = np.cumsum(cohort.status == COMPETING, dtype=np.int32)
        self._earlier = take(earlier, self.first) + strata.repeat(np.diff(self.bounds))
        stratum = strata.repeat(np.diff(self._competing_bounds))
        self._next = np.maximum(self.until[self._competing] + 1, self.bounds[stratum]) + stratum

    def totals(self, risk: Floats) -> Floats:
        return super().totals(risk) + self._of_competing(
            take(risk, self._competing) * self._of_rows
        )

    def means(self, risk: Floats, x: Floats, totals: Floats) -> Floats:
        means, kept = super().means(risk, x, totals), take(risk, self._competing) * self._of_rows

        def add(terms: slice) -> None:
            for values, out in zip(x[terms], means[terms], strict=True):
                out += self._of_competing(kept * take(values, self._competing)) / totals

        list(thread_map(add, term_slices(x), rows=x.size))
        return means

    def _of_competing(self, values: Floats) -> Floats:
        """For each event time, G times the sum of a value of each earlier competing event."""
        so_far = _running_sums(self._competing_bounds, values, False)
        sums: Floats = self._of_times * take(so_far, self._earlier)
        return sums

    def accumulate(self, steps: Floats, risk: Floats) -> Floats:
        out, rows = super().accumulate(steps, risk), self._competing
        later = take(_running_sums(self.bounds, steps * self._of_times, True), self._next)
        out[rows] += later * self._of_rows * take(risk, rows)
        return out

    def add_influence(
        self, risk: Floats, x: Floats, steps: Floats, means: Floats, out: Floats
    ) -> None:
        steps, kept = steps * self._of_times, np.zeros(len(risk))
        kept[self._competing] = take(risk, self._competing) * self._of_rows
        later = _running_sums(self.bounds, steps, True)

        def add(terms: slice) -> None:
            for j in range(len(x))[terms]:
                later_means = _running_sums(self.bounds, steps * means[j], True)
                _add_influence(
                    *self._outcome, self._at_risk, kept, x[j], later, later_means, out[j]
                )

        list(thread_map(add, term_slices(x), rows=x.size))


@kernel
def _running_sums(bounds: Ints, values: Floats, backwards: bool) -> Floats:
    """At i + stratum: the sum of the stratum's values before i or, `backwards`, from i on."""
    sums = np.zeros(len(values) + len(bounds) - 1)
    for stratum in range(len(bounds) - 1):
        start, end, total = bounds[stratum], bounds[stratum + 1], 0.0
        for step in range(end - start):
            i = end - 1 - step if backwards else start + step
            total += values[np.uint64(i)]
            sums[np.uint64(i + stratum + (not backwards))] = total
    return sums


@kernel
def _censoring(
    bounds: Ints, time: Floats, status: Ints, weight: Floats, at_risk: Floats, uncensored: Floats
) -> None:
    """For each row, the weight from it on, and G just before its time."""
    for stratum in range(len(bounds) - 1):
        total = 0.0
        for i in range(bounds[stratum + 1] - 1, bounds[stratum] - 1, -1):
            at_risk[i] = total = total + weight[i]
        chance, events, latest = 1.0, 0.0, np.nan
        for i in span(bounds[stratum], bounds[stratum + 1]):
            if time[i] != latest:
                # Not 1 - censored / total, which would lose the digits of a few who remain.
                chance *= (at_risk[i] + events) / total
                events, total, latest = 0.0, at_risk[i], time[i]
            events += (status[i] != CENSORED) * weight[i]
            uncensored[i] = chance


@kernel
def _add_influence(
    bounds: Ints,
    time: Floats,
    status: Ints,
    weight: Floats,
    at_risk: Floats,
    kept: Floats,
    x: Floats,
    later: Floats,
    later_means: Floats,
    out: Floats,
) -> None:
    """Fine and Gray's ψ: the sum over times u of q(u) / Y(u) times the row's censoring martingale.

    q(u) sums x - m over the events expected from u on, of those who had a competing event before u.
    """
    k = 0
    for stratum in range(len(bounds) - 1):
        start, end = bounds[stratum], bounds[stratum + 1]
        total = total_x = expected = 0.0
        while start < end:
            stop, censored = start, 0.0
            while stop < end and time[stop] == time[start]:
                censored += (status[stop] == CENSORED) * weight[stop]
                stop += 1
            inverse = 1 / at_risk[start]
            effect = (later[k] * total_x - later_means[k] * total) * inverse
            expected += effect * censored * inverse
            for i in span(start, stop):
                out[i] += weight[i] * ((status[i] == CENSORED) * effect - expected)
                total, total_x = total + kept[i], total_x + kept[i] * x[i]
            k, start = k + (status[start] == CASE), stop
        k += 1
