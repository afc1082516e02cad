"""The same pass as in `sweeps`, for a Cox regression of follow-up that is cut at the window's end.

The Cox models of `models` are fitted one at a time. Here there is one for each group and horizon.
"""

import math

import numpy as np

from survacc.metrics.calibration.sweeps import add_products, load
from survacc.models.cox.efron import tie_means
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import inner, kernel, span, vector_sum
from survacc.numerics.elementary import exp, log
from survacc.numerics.sums import dot, total_of


def work_space(bounds: Ints, free: int) -> Floats:
    return np.empty((13 + 3 * free, np.diff(bounds).max(initial=0) + 1))


@kernel
def sweep_times(
    bounds: Ints,
    terms: Floats,
    mass: Floats,
    cases: Floats,
    time: Floats,
    work: Floats,
    is_open: Bools,
    b: Floats,
    value: Floats,
    gradient: Floats,
    information: Floats,
    scores: Floats,
) -> None:
    """Cox's partial likelihood with Efron's ties, where `cases` counts each row's events.

    It does not depend on b0, which has the equation b0 = log(baseline hazard) instead. That enters
    the derivatives as a square, whose maximum leaves the slopes alone. The names g, variance and
    gap are those of `models.cox.efron`.
    """
    free, until = gradient.shape[1], np.empty(work.shape[1], np.uint32)
    risk, dying, surplus, other, room = work[0], work[1], work[2], work[3], work[4]
    x = work[13:][:free]
    # By event time, from 1 on. A row is at risk `until` one of them.
    times, means, gaps = work[5:13], work[13 + free :][:free], work[13 + 2 * free :]
    weight, size, total, tied, g, variance = work[5], work[6], work[7], work[8], work[9], work[10]
    by_hazard, has_scores = np.empty(free), scores.shape[1] > 0
    for s in range(len(bounds) - 1):
        if not is_open[s]:
            continue
        start, n = bounds[s], bounds[s + 1] - bounds[s]
        load(terms, start, n, 0.0, b[s], x, risk)
        count = _number_times(n, time[start:], mass[start:], cases[start:], until, dying, times)
        value[s] = dot(dying, risk, 0, n)
        _exponentiate(n, mass[start:], risk)
        for j in range(free):
            _sum_at_risk(n, until, dying, risk, x[j], means[j], gaps[j])
        for t in span(1, count):
            total[t], tied[t], g[t], variance[t] = means[0, t], gaps[0, t], 0.0, 0.0
            if size[t] > 1:
                logs, g[t], variance[t] = tie_means(size[t], tied[t] / total[t])
                value[s] += weight[t] * logs
        value[s] -= _sum_of_logs(count, weight, total)
        for j in span(0, free):
            for t in span(1, count):
                mean = means[j, t] / total[t]
                gaps[j, t] = mean - gaps[j, t] / tied[t]
                means[j, t] = mean + g[t] * gaps[j, t]
            means[j, 0] = gaps[j, 0] = 0.0

        rows = n, count, until, dying, risk, times
        hazard, events = _expect(*rows, means[0], gaps[0], surplus), total_of(dying, n)
        for j in range(free):
            by_hazard[j] = _expect(n * has_scores, *rows[1:], means[j], gaps[j], other) / hazard
            lag = math.log(hazard) - b[s, 0]
            gradient[s, j] = events * lag * by_hazard[j] - dot(surplus, x[j], 0, n)
            for k in range(j + 1):
                information[s, 0, j, k] = events * by_hazard[j] * by_hazard[k]
            for i in span(0, n if has_scores else 0):
                scores[j, np.uint64(start) + i] = other[i] - surplus[i] * x[j, i]
        for i in span(0, n):
            other[i] = surplus[i] + dying[i]
        add_products(x, other, n, room, information[s, 0])
        for t in span(0, count):
            other[t], surplus[t] = -weight[t], -weight[t] * variance[t]
        add_products(means, other, count, room, information[s, 0])
        add_products(gaps, surplus, count, room, information[s, 0])
        if has_scores:
            # A row changes the steps of the hazard as if they were the means of a term that is 0.
            for t in span(1, count):
                means[0, t], gaps[0, t] = (1 + g[t]) / total[t], 1 / total[t]
            _expect(*rows, means[0], gaps[0], other)
            for j in span(0, free):
                for i in span(0, n):
                    scores[j, np.uint64(start) + i] -= other[i] * (events * by_hazard[j] / hazard)


@inner
def _number_times(
    n: int, time: Floats, mass: Floats, cases: Floats, until: Ints, dying: Floats, times: Floats
) -> int:
    """Each row's last event time and its mass as a case, and each time's weight and size."""
    t, latest, weight, size = np.uint64(0), -1.0, 0.0, 0.0
    times[0, 0] = times[5, 0] = 0.0
    for i in span(0, n):
        is_case = cases[i] > 0
        is_same = (time[i] == latest) | (not is_case)
        t, latest = t + np.uint64(not is_same), time[i] if is_case else latest
        until[i], dying[i] = t, mass[i] * is_case
        weight, size = weight * is_same + dying[i], size * is_same + cases[i]
        times[0, t], times[1, t] = weight, size
    return int(t) + 1


@inner
def _sum_at_risk(
    n: int,
    until: Ints,
    dying: Floats,
    risk: Floats,
    x: Floats,
    totals: Floats,
    tied: Floats,
) -> None:
    """Σ risk x at each event time: over those at risk, and over its cases."""
    running, of_cases, t = 0.0, 0.0, np.uint32(0)
    for position in range(n - 1, -1, -1):
        i = np.uint64(position)
        running += risk[i] * x[i]
        of_cases = of_cases * (until[i] == t) + risk[i] * x[i] * (dying[i] > 0)
        t = until[i]
        totals[t], tied[t] = running, of_cases


@inner
def _expect(
    n: int,
    count: int,
    until: Ints,
    dying: Floats,
    risk: Floats,
    times: Floats,
    mean: Floats,
    gap: Floats,
    surplus: Floats,
) -> float:
    """For each row, a term's mean summed over the events that are expected of the row, less that
    at its own event. Gives the mean summed over the steps of the baseline hazard."""
    weight, total, tied, g, variance = times[0], times[2], times[3], times[4], times[5]
    so_far, unused = times[6], times[7]
    for t in span(1, count):
        of_ties = g[t] * mean[t] + variance[t] * gap[t]
        # Tied cases are at risk for only a part of their time.
        so_far[t] = weight[t] / total[t] * (mean[t] + of_ties)
        unused[t] = weight[t] / tied[t] * of_ties
    so_far[0] = unused[0] = running = 0.0
    for t in span(1, count):
        so_far[t] = running = running + so_far[t]
    for i in span(0, n):
        t = until[i]
        surplus[i] = risk[i] * (so_far[t] - unused[t] * (dying[i] > 0)) - dying[i] * mean[t]
    return running


@vector_sum
def _exponentiate(n: int, mass: Floats, eta: Floats) -> None:
    for i in span(0, n):
        eta[i] = mass[i] * exp(eta[i])


@vector_sum
def _sum_of_logs(count: int, weight: Floats, values: Floats) -> float:
    total = 0.0
    for t in span(1, count):
        total += weight[t] * log(values[t])
    return total
