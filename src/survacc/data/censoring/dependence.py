"""A score test of whether censoring depends on the rank of a prediction.

Under one censoring curve, the weights in any part of the cohort add up to its size, but for noise.
The test takes seven bins of the prediction, and looks at how far each falls short. That shortfall
is the sum of ∫ dM / G, with M the martingale of censoring, so it is a weighted log-rank test. It
looks for a trend, and for a difference of any shape.
"""

from collections.abc import Sequence
from functools import lru_cache
from statistics import NormalDist

import numpy as np

from survacc.data.cohort import Cohort
from survacc.data.scores import Scores
from survacc.numerics.arrays import COMPETING, NO_FLOATS, Bools, Floats, Ints, any_of
from survacc.numerics.compiled import inner, kernel, read_only, span
from survacc.numerics.searching import first_above
from survacc.numerics.sorting import order_statistics
from survacc.numerics.sums import highest

# The chance of a false alarm in a window, by each of the two statistics.
_LEVEL_OF_TREND, _LEVEL_OF_ANY_SHAPE = 0.007, 0.004
# The share of subjects beyond each of the three edges on either side, and the bins' normal scores.
_TAILS = (0.05, 0.2, 0.4)
_TREND = np.array([-2.06, -1.18, -0.53, 0.0, 0.53, 1.18, 2.06])
_BINS = 7
# By status, as a comparison would compile to a branch.
_IS_KNOWN = (np.arange(4) <= COMPETING).astype(np.float64)
# However many horizons an integral has, they raise about as many false alarms as ten separate
# tests.
_MANY_HORIZONS = _TESTS_IN_MANY = 10
# Once G is small, a few heavy weights drown the signal and break the normal law. So a test ends
# when this many subjects are expected to be left, and a second one when G has fallen to a quarter.
_FEWEST_LEFT, _EARLY_INVERSE = 100, 4.0
# Without dependence, the test's statistic mostly stays below this share of its critical value.
_RATIO_BY_CHANCE = 0.5


def bin_edges(cohort: Cohort, scores: Scores) -> tuple[np.ndarray, Floats]:
    """Numbers in the order of the prediction, and per stratum six of their order statistics."""
    if len(cohort.bounds) == 2 and cohort.count is None and not scores.is_ranked:
        places = [int(tail * len(cohort)) for tail in _TAILS]
        places += [len(cohort) - 1 - k for k in places]
        return read_only(scores.as_given), order_statistics(scores.as_given, places)[None]
    edges, count = np.empty((len(cohort.bounds) - 1, 6)), cohort.count
    _rank_edges(cohort.bounds, scores.ranks, NO_FLOATS if count is None else count, edges)
    return scores.ranks, edges


def consensus(cohort: Cohort, predictions: Sequence[Scores], stops: Ints) -> Scores:
    """A weighted sum of the logits of each prediction's percentiles in their stratum.

    The weight grows with the root of its test statistic up to `stops`, and is 0 if that is small.
    """
    total, count = np.zeros(len(cohort)), NO_FLOATS if cohort.count is None else cohort.count
    for scores in predictions:
        [ratio] = dependence(cohort, *bin_edges(cohort, scores), stops[None], 1, False)
        # Whole numbers add up alike in any order of the predictions, or of the rows.
        weight = np.rint(16 * np.sqrt(np.fmax(ratio - _RATIO_BY_CHANCE, 0)))
        _add_logits(cohort.bounds, scores.ranks, count, cohort.per_stratum(weight), total)
    return Scores(cohort.bounds, False, total)


def dependence(
    cohort: Cohort, values: np.ndarray, edges: Floats, stops: Ints, n_tests: int, is_summed: bool
) -> Floats:
    """By horizon and group, the test statistic over its critical value.

    `stops` has a row for each horizon, in ascending order, and a column for each stratum.
    `is_summed` says that the horizons make up one estimate.
    """
    weight = squares = NO_FLOATS
    if cohort.is_weighted:
        weight, squares = cohort.weight, np.square(cohort.weight)
        squares = squares if cohort.count is None else squares / cohort.count
    rows = cohort.status, weight, squares, cohort.inverse_censoring, values
    sums = np.zeros((len(stops) + 1, cohort.n_groups, _BINS, 4))
    is_late = np.zeros((len(stops), cohort.n_groups), np.bool_)
    group = cohort.per_stratum(np.arange(cohort.n_groups))
    _add_up(cohort.bounds, group, cohort.n, stops, *rows, edges, sums, is_late)

    def ratios(count: int) -> Floats:
        found = np.empty(sums.shape[:2])
        _test(sums, _critical_values(count), is_late, found)
        return found[:-1]

    ratio = ratios(n_tests)
    if is_summed and len(stops) > _MANY_HORIZONS and any_of(ratio > 1):
        ratio *= (ratios(n_tests * _TESTS_IN_MANY) > 1).any(axis=0)
    return ratio


@lru_cache
def _critical_values(n_tests: int) -> Floats:
    """Of the trend, then of chi-square on 1 to 6 degrees of freedom (Wilson and Hilferty)."""
    trend, z = (
        -NormalDist().inv_cdf(p / n_tests) for p in (_LEVEL_OF_TREND / 2, _LEVEL_OF_ANY_SHAPE)
    )
    freedom = np.arange(1, _BINS)
    return np.append(
        trend**2, freedom * (1 - 2 / (9 * freedom) + z * np.sqrt(2 / (9 * freedom))) ** 3
    )


@kernel
def subjects_below(ranks: Ints, count: Floats) -> Floats:
    """For each rank, and one more, the number of subjects with a lower one."""
    below = np.zeros(highest(ranks) + 2)
    for i in range(len(ranks)):
        below[np.uint64(ranks[i] + 1)] += count[i] if len(count) else 1.0
    for rank in range(1, len(below)):
        below[rank] += below[rank - 1]
    return below


@kernel
def _add_logits(bounds: Ints, ranks: Ints, count: Floats, weight: Floats, total: Floats) -> None:
    for g in range(len(bounds) - 1):
        rows = slice(bounds[g], bounds[g + 1])
        own, sums = ranks[rows], total[rows]
        logits = subjects_below(own, count[rows])
        for rank in range(len(logits) - 1):
            below = (logits[rank] + logits[rank + 1]) / 2
            logits[rank] = np.rint(2.0**24 * (np.log(below) - np.log(logits[-1] - below)))
        for i in range(len(own)):
            sums[i] += weight[g] * logits[np.uint32(own[i])]


@kernel
def _rank_edges(bounds: Ints, ranks: Ints, count: Floats, edges: Floats) -> None:
    for g in range(len(bounds) - 1):
        own = ranks[bounds[g] : bounds[g + 1]]
        total, is_untied = float(len(own)), len(count) == 0 and highest(own) + 1 == len(ranks)
        is_untied = is_untied and own.sum() == len(own) * (len(own) - 1) // 2
        below = np.empty(0)
        if not is_untied:
            below = subjects_below(own, count[bounds[g] : bounds[g + 1]])
            total = below[-1]
        for k in range(6):
            place = np.floor(_TAILS[k % 3] * total)
            place = place if k < 3 else total - 1 - place
            edges[g, k] = place if is_untied else first_above(below, 0, len(below), place) - 1


@kernel
def _add_up(
    bounds: Ints,
    group: Ints,
    n: Ints,
    ends: Ints,
    status: Ints,
    weight: Floats,
    squares: Floats,
    inverse: Floats,
    values: np.ndarray,
    edges: Floats,
    sums: Floats,
    is_late: Bools,
) -> None:
    """By horizon, group and bin: Σ w r, Σ w h, Σ w² h and Σ w² r². The early test comes last.

    r is 1 less a row's censoring weight. h = 1 / G² - 1 is proportional to the variance of r.
    """
    bins, stops = np.empty(len(values), np.uint8), np.empty(len(sums), np.int64)
    inside, outside = np.empty((_BINS, 4)), np.empty((_BINS, 2))
    for s in range(len(bounds) - 1):
        start, end = bounds[s], bounds[s + 1]
        early = first_above(inverse, start, end, _EARLY_INVERSE)
        last, place = first_above(inverse, early, end, n[group[s]] / _FEWEST_LEFT), 0
        for k in range(len(ends)):
            is_late[k, group[s]] |= ends[k, s] > early
            place += ends[k, s] <= early
            stops[k + (ends[k, s] > early)] = min(ends[k, s], last)
        stops[place] = early
        a, b, c = edges[s, 0], edges[s, 1], edges[s, 2]
        d, e, f = edges[s, 3], edges[s, 4], edges[s, 5]
        # A value that equals an edge goes outward, so that the bins of -x mirror those of x.
        for i in span(start, end):
            x = values[i]
            bins[i] = 3 - (x <= a) - (x <= b) - (x <= c) + (x >= d) + (x >= e) + (x >= f)
        inside[:], outside[:], row = 0.0, 0.0, start
        for k in range(len(stops)):
            for i in span(row, stops[k]):
                w, square = (weight[i], squares[i]) if len(weight) else (1.0, 1.0)
                r = 1 - inverse[i] * _IS_KNOWN[np.uint8(status[i])]
                h, j = inverse[i] ** 2 - 1, bins[i]
                inside[j, 0], inside[j, 1] = inside[j, 0] + w * r, inside[j, 1] + w * h
                inside[j, 2] += square * h
                inside[j, 3] += square * r * r
            row = stops[k]
            slot = -1 if k == place else k - (k > place)
            for j in range(_BINS):
                for column in range(4):
                    sums[slot, group[s], j, column] += inside[j, column]
        row = end
        for k in range(len(stops) - 1, -1, -1):
            for i in span(stops[k], row):
                outside[bins[i], 0] += weight[i] if len(weight) else 1.0
                outside[bins[i], 1] += squares[i] if len(weight) else 1.0
            row = stops[k]
            at_end = inverse[row] if row < end else 1.0
            r, h = 1 - at_end, at_end**2 - 1
            for j in range(_BINS):
                own = sums[-1 if k == place else k - (k > place), group[s], j]
                w, square = outside[j, 0], outside[j, 1]
                own[0], own[1] = own[0] + w * r, own[1] + w * h
                own[2], own[3] = own[2] + square * h, own[3] + square * r * r


@kernel
def _test(sums: Floats, critical: Floats, is_late: Bools, ratio: Floats) -> None:
    """A horizon that `is_late` has the early test too, which comes last."""
    early = len(sums) - 1
    for g in range(sums.shape[1]):
        for k in range(early, -1, -1):
            ratio[k, g] = _ratio(sums[k, g], critical)
            if k < early and is_late[k, g] and ratio[early, g] > ratio[k, g]:
                ratio[k, g] = ratio[early, g]


@inner
def _ratio(sums: Floats, critical: Floats) -> float:
    total = expected = model = observed = centre = 0.0
    for j in range(_BINS):
        total, expected = total + sums[j, 0], expected + sums[j, 1]
        model, observed = model + sums[j, 2], observed + sums[j, 3]
        centre += _TREND[j] * sums[j, 1]
    trend = of_trend = squares = cross = own = 0.0
    filled = 0
    for j in range(_BINS):
        if sums[j, 2] > 0:
            # The shortfalls add up to 0, except past the end of follow-up.
            shortfall = sums[j, 0] - total * sums[j, 1] / expected
            variance, contrast = sums[j, 2] * observed / model, _TREND[j] - centre / expected
            trend, of_trend = trend + contrast * shortfall, of_trend + contrast**2 * variance
            squares += shortfall**2 / variance
            cross += shortfall * sums[j, 1] / variance
            own, filled = own + sums[j, 1] ** 2 / variance, filled + 1
    if filled < 2:
        return 0.0
    any_shape = (squares - cross**2 / own) / critical[filled - 1]
    ratio: float = max(trend**2 / of_trend / critical[0], any_shape)
    # Where the statistic is 0 / 0, nothing is found.
    return ratio if ratio > 0 else 0.0
