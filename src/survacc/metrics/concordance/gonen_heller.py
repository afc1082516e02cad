"""The concordance that proportional hazards imply for a set of scores (Gönen and Heller 2005).

A pair whose scores differ by d is concordant with chance 1/2 + tanh(d / 2) / 2. On all of d ≥ 0
that excess over 1/2 is, to 1e-12, a polynomial in exp(-d). Each power of exp(-d) factors into a
term for either score, so one running sum per power serves all pairs, whatever the scores' spread.
"""

import numpy as np

from survacc.data.notes import Note
from survacc.data.scores import Scores
from survacc.data.window import Window
from survacc.errors import InputError
from survacc.inference.estimate import Estimate
from survacc.inference.metric import Arguments
from survacc.metrics.concordance.methods import CONCORDANCE, Concordance
from survacc.metrics.incident_auc.methods import ASSUMED_SCALE
from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel
from survacc.numerics.sorting import group_of_rows, sort
from survacc.numerics.statistic import Statistic
from survacc.numerics.sums import sums_between, take
from survacc.numerics.threads import task_map

_TERMS = 17  # a constant, and four powers for each of four chains
_EXCESS = (
    np.polynomial.Chebyshev.interpolate(lambda x: 1 / (1 + x) - 0.5, _TERMS - 1, domain=[0, 1])
    .convert(kind=np.polynomial.Polynomial)
    .coef.astype(np.float64)
)
# Running sums are kept relative to a score at most this far back, so that no power overflows.
_REACH = 16.0


class GonenHeller(Concordance):
    """The weighted mean of 1 / (1 + exp(-|difference in score|)) over the pairs of a stratum."""

    method, reads, uses_censoring = "gonen_heller", "log hazards", False

    def check(self, given: Arguments) -> None:
        super().check(given)
        self.refuse_cause(given)
        if given.entry is not None and given.landmark is None:
            raise InputError(
                "Gönen-Heller pairs the scores of a cohort that starts together, and cannot "
                "correct for the selection that `entry` brings. Pass `method='harrell'`, or a "
                "`landmark`."
            )
        if given.horizon is not None:
            raise InputError(
                "Gönen-Heller looks at no event times, so it cannot stop at a `horizon`. Leave "
                "that out, or pass `method='semiparametric'`, which makes the same assumption."
            )

    def support(self, window: Window) -> Floats:
        return window.cohort.effective()

    def estimate(self, window: Window, scores: Scores, influence: bool) -> list[Estimate]:
        cohort, bounds = window.cohort, window.cohort.bounds
        order, score = sort(scores.risk, group_of_rows(bounds))
        weight = take(cohort.weight, order)

        def against(side: str) -> tuple[Floats, Floats]:
            if side == "lower":
                return _against_lower(bounds, score, weight)
            mirrored = bounds[-1] - bounds[::-1], -score[::-1], take(cohort.weight, order[::-1])
            excess, partners = _against_lower(*mirrored)
            return excess[::-1], partners[::-1]

        sides = ["lower", "higher"] if influence else ["lower"]
        (excess, partners), *higher = task_map(against, sides, rows=len(cohort))
        if cohort.count is not None:  # a row's own subjects are pairs too
            within = weight * (1 - 1 / take(cohort.count, order)) / 2
            for each in (partners, *(found[1] for found in higher)):
                each += within
        possible = sums_between(weight * partners, cohort.group_bounds)
        over_half, by_row = sums_between(weight * excess, cohort.group_bounds) / possible, None
        if influence:
            excess += higher[0][0]
            partners += higher[0][1]
            partners *= cohort.per_row(over_half)
            excess -= partners
            excess *= weight
            excess /= cohort.per_row(possible)
            by_row = partners
            by_row[order] = excess
        statistic = Statistic((0.5 + over_half).clip(0.5, 1), by_row, cohort.sizes)
        undefined = [Note("no pair: it takes two subjects of one stratum", possible == 0)]
        return [
            Estimate(
                CONCORDANCE, self.method, statistic, undefined, [ASSUMED_SCALE], within_strata=True
            )
        ]


def _against_lower(bounds: Ints, score: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """For each i, Σ weight_j tanh((score_i - score_j) / 2) / 2 and Σ weight_j over j < i.

    `score` ascends within each group, and j is of the same group as i.
    """
    excess, partners = np.empty(len(score)), np.empty(len(score))
    _sweep(bounds, score, weight, _EXCESS, np.empty(_TERMS), excess, partners)
    return excess, partners


@kernel
def _sweep(
    bounds: Ints,
    score: Floats,
    weight: Floats,
    series: Floats,
    sums: Floats,
    excess: Floats,
    partners: Floats,
) -> None:
    """`sums[k]` is series[k] Σ weight_j exp(k (score_j - anchor)) over the lower scores j."""
    for g in range(len(bounds) - 1):
        row, end, anchor, before = bounds[g], bounds[g + 1], -np.inf, 0.0
        for term in range(_TERMS):
            sums[term] = 0.0
        while row < end:
            value = score[row]
            if value - anchor > _REACH:
                decay, power = np.exp(anchor - value), 1.0
                for term in range(_TERMS):
                    sums[term] *= power
                    power *= decay
                anchor = value

            # Powers are taken in four chains, since one would leave the processor waiting.
            growth = np.exp(value - anchor)
            decay, a, b, c, d = 1 / growth, 0.0, 0.0, 0.0, 0.0
            stride = decay**4
            for k in range(_TERMS - 4, 0, -4):
                a, b = a * stride + sums[k], b * stride + sums[k + 1]
                c, d = c * stride + sums[k + 2], d * stride + sums[k + 3]
            total = sums[0] + decay * (a + b * decay + (c + d * decay) * decay**2)

            tied = 0.0
            while row < end and score[row] == value:
                excess[row], partners[row] = total, before
                tied += weight[row]
                before += weight[row]
                row += 1
            sums[0] += tied * series[0]
            stride = growth**4
            a, b, c, d = tied * growth, tied * growth**2, tied * growth**3, tied * stride
            for k in range(1, _TERMS, 4):
                sums[k] += a * series[k]
                sums[k + 1] += b * series[k + 1]
                sums[k + 2] += c * series[k + 2]
                sums[k + 3] += d * series[k + 3]
                a, b, c, d = a * stride, b * stride, c * stride, d * stride
