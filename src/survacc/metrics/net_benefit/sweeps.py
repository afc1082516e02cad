"""Net benefit P (F - (1 - F) odds): P is the share who are treated, and F their observed risk.

Rows are sorted by group, time and status, and row i is treated at the first `reach[i]` of some
ascending thresholds. F is built backwards in time. With M the mass of the treated from row i on,

    F_i = F_{i+1} + (mass_i / M) (is_case_i - F_{i+1}),

except that a row censored in the window (`is_lost`) only adds to M. With the weights as masses this
is the Aalen-Johansen risk of the treated. With known censoring weights it is their weighted mean.
"""

import numpy as np

from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import fetch_ahead, kernel, span, vector_sum

# By truth value. A conversion would compile to a branch, mispredicted at every other row.
_AS_FLOAT = np.array([0.0, 1.0])


@kernel
def count_exceeded(edges: Floats, at_least: Ints, risk: Floats, reach: Ints) -> None:
    """How many of the ascending edges lie below each risk.

    `at_least` gives that number at evenly spaced risks from 0 to 1, a power of two apart.
    """
    last = np.uint64(len(at_least) - 1)
    for i in span(0, len(risk)):
        count = at_least[min(np.uint64(risk[i] * last), last)]
        while count < len(edges) and edges[np.uint64(count)] < risk[i]:
            count += 1
        reach[i] = count


@kernel
def curve(
    bounds: Ints,
    reach: Ints,
    weight: Floats,
    mass: Floats,
    is_case: Bools,
    is_lost: Bools,
    count: Floats,
    odds: Floats,
    with_errors: bool,
    benefit: Floats,
    std_error: Floats,
) -> None:
    """Per group and threshold, net benefit and its standard error for independent rows.

    Net benefit is NaN where the last of the treated is lost. With I the influence on F, each step
    turns I_k into (1 - h) I_k - c mass_k, so the sums that the variance needs follow from their own
    last values, and one sweep serves all thresholds.
    """
    size = len(odds)
    for g in range(len(bounds) - 1):
        total, risk = np.zeros(size), np.zeros(size)
        mm, mw, im = np.zeros(size), np.zeros(size), np.zeros(size)
        iw, ii = np.zeros(size), np.zeros(size)
        treated, squares = np.zeros(size + 1), np.zeros(size + 1)
        is_open, seen, least = np.zeros(size, np.bool_), 0, size
        for i in span(bounds[g], bounds[g + 1]):
            treated[reach[i]] += weight[i]
            squares[reach[i]] += weight[i] ** 2 / (count[i] if len(count) else 1.0)
            least = min(least, reach[i])
        # Everyone is treated at the thresholds up to this one, so it stands for them.
        first = max(least - 1, 0)
        for i in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            m, w, case = mass[i], weight[i], 1.0 * is_case[i]
            each = 1 / count[i] if len(count) else 1.0
            if m == 0:
                continue
            while seen < reach[i]:
                is_open[seen] = is_lost[i]
                seen += 1
            if with_errors and not is_lost[i]:
                for j in span(first, reach[i]):
                    reciprocal = 1 / (total[j] + m)
                    rise, keep = m * reciprocal * (case - risk[j]), total[j] * reciprocal
                    c, own = rise * reciprocal, rise * keep
                    ii[j] = keep * (keep * ii[j] - 2 * c * im[j]) + c * c * mm[j] + own * own * each
                    im[j] = keep * im[j] - c * mm[j] + own * m * each
                    iw[j] = keep * iw[j] - c * mw[j] + own * w * each
            if not is_lost[i]:
                for j in span(first, reach[i]):
                    risk[j] += m * (1 / (total[j] + m)) * (case - risk[j])
            for j in span(first, reach[i]):
                total[j] += m
                mm[j] += m * m * each
                mw[j] += m * w * each

        for j in range(size - 1, -1, -1):
            treated[j] += treated[j + 1]
            squares[j] += squares[j + 1]
        for j in range(size):
            k, share = max(j, first), treated[j + 1] / treated[0]
            gain = risk[k] - (1 - risk[k]) * odds[j]
            is_unknown = is_open[k] or (share > 0 and total[k] == 0)
            benefit[g, j] = np.nan if is_unknown else share * gain + 0.0
            by_risk, by_share = share * (1 + odds[j]), gain / treated[0]
            of_share = (1 - share) ** 2 * squares[j + 1] + share**2 * (squares[0] - squares[j + 1])
            variance = by_risk * (by_risk * ii[k] + 2 * by_share * (1 - share) * iw[k])
            std_error[g, j] = np.sqrt(max(variance + by_share**2 * of_share, 0.0))


@kernel
def influence_on(
    bounds: Ints,
    reach: Ints,
    weight: Floats,
    mass: Floats,
    is_case: Bools,
    is_lost: Bools,
    everyone: Floats,
    j: int,
    odds: float,
    influence: Floats,
    hazard: Floats,
    benefit: Floats,
    subject: Ints,
    of_subjects: Floats,
) -> None:
    """Each row's influence at the j-th threshold: through F, and in `hazard` through P's numerator.

    If `subject` is not empty, both are added to `of_subjects` instead.
    The untreated have neither, and may be left out. P's denominator is each group's `everyone`.
    """
    for g in range(len(bounds) - 1):
        total = risk = treated = 0.0
        for position in range(bounds[g + 1] - 1, bounds[g] - 1, -1):
            i = np.uint64(position)
            is_treated, case = _AS_FLOAT[np.uint8(reach[i] > j)], _AS_FLOAT[np.uint8(is_case[i])]
            m = mass[i] * is_treated
            total, treated = total + m, treated + weight[i] * is_treated
            step = _AS_FLOAT[np.uint8((m > 0) & (not is_lost[i]))] / (total if total else 1.0)
            hazard[i], influence[i] = m * step, (case - risk) * step
            risk = risk * (1 - m * step) + m * step * case
        share, gain = treated / everyone[g], risk - (1 - risk) * odds
        by_risk, by_share, benefit[g] = share * (1 + odds), gain / everyone[g], share * gain
        survival, diluted = 1.0, 0.0
        for i in span(bounds[g], bounds[g + 1]):
            own, is_treated = survival * influence[i], _AS_FLOAT[np.uint8(reach[i] > j)]
            diluted += own * hazard[i]
            survival *= 1 - hazard[i]
            through_risk = by_risk * is_treated * mass[i] * (own - diluted)
            through_share = by_share * is_treated * weight[i]
            if len(subject):
                fetch_ahead(of_subjects, subject, i)
                of_subjects[np.uint32(subject[i])] += through_risk + through_share
            else:
                influence[i], hazard[i] = through_risk, through_share


@kernel
def sum_squares(
    bounds: Ints, of_subjects: Floats, shares: Floats, benefit: Floats, squares: Floats
) -> None:
    """Per group, the sum of the subjects' squared influences, once P's denominator is counted."""
    for g in range(len(squares)):
        squares[g] = _squares(of_subjects, shares, benefit[g], bounds[g], bounds[g + 1])


@vector_sum
def _squares(of_subjects: Floats, shares: Floats, benefit: float, start: int, stop: int) -> float:
    total = 0.0
    for s in span(start, stop):
        total += (of_subjects[s] - benefit * shares[s]) ** 2
    return total
