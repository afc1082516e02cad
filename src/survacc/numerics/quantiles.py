"""Weighted quantiles and histograms within groups."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, read_only, span
from survacc.numerics.sorting import group_of_rows, sort

# Sums of equal weights that are no whole numbers miss a share of their total by round-off.
_ROUND_OFF = 1e-11
_MOST_BUCKETS = 2048


def quantiles(bounds: Ints, values: Floats, weight: Floats, shares: Floats) -> Floats:
    """Groups by ascending shares below 1, of finite values in any order. NaN without weight.

    It is the mean of the values at which the cumulative weight reaches and passes the share. That
    changes neither with the unit of the weights nor when a row of weight k becomes k rows. Only
    the values that lie near a quantile are sorted.
    """
    few, near, of_near = bounds, values, weight
    if len(values) > _MOST_BUCKETS:
        few, (near, of_near) = np.zeros(len(bounds), np.int64), np.empty((2, len(values) + 1))
        _condense(bounds, read_only(values), read_only(weight), shares, few, near, of_near)
    order, ordered = sort(near[: few[-1]], group_of_rows(few))
    found = np.zeros((len(bounds) - 1, len(shares)))
    _read_off(few, ordered, of_near[order], shares, found)
    return found


@kernel
def _condense(
    bounds: Ints,
    values: Floats,
    weight: Floats,
    shares: Floats,
    few: Ints,
    near: Floats,
    of_near: Floats,
) -> None:
    """Keep the rows of each histogram bucket that holds a quantile. The rows between two such
    buckets become one, with their total weight."""
    totals, example = np.empty(_MOST_BUCKETS + 1), np.empty(_MOST_BUCKETS + 1)
    count = 0
    for g in range(len(bounds) - 1):
        low, high, total = np.inf, -np.inf, 0.0
        for i in span(bounds[g], bounds[g + 1]):
            low, high, total = min(low, values[i]), max(high, values[i]), total + weight[i]
        size = min((bounds[g + 1] - bounds[g]) // 2, _MOST_BUCKETS)
        scale = size / max(high - low, 1e-300)
        for bucket in range(size + 1):
            totals[bucket] = 0.0
        for i in span(bounds[g], bounds[g + 1]):
            own = np.uint32((values[i] - low) * scale)
            totals[own], example[own] = totals[own] + weight[i], values[i]
        running, passed, is_merging = 0.0, 0, False
        for bucket in range(size + 1):
            running += totals[bucket]
            if passed < len(shares) and running >= (shares[passed] - 2 * _ROUND_OFF) * total:
                while passed < len(shares) and running > (shares[passed] + 2 * _ROUND_OFF) * total:
                    passed += 1
                totals[bucket], is_merging = -1.0, False
            elif is_merging:
                of_near[count - 1] += totals[bucket]
            elif totals[bucket] > 0:
                near[count], of_near[count] = example[bucket], totals[bucket]
                count, is_merging = count + 1, True
        for i in span(bounds[g], bounds[g + 1]):
            if totals[np.uint32((values[i] - low) * scale)] < 0:
                near[count], of_near[count] = values[i], weight[i]
                count += 1
        few[g + 1] = count


@kernel
def _read_off(bounds: Ints, ordered: Floats, weight: Floats, shares: Floats, found: Floats) -> None:
    for g in range(len(bounds) - 1):
        total = running = 0.0
        for i in span(bounds[g], bounds[g + 1]):
            total += weight[i]
        reached = passed = 0
        for i in span(bounds[g], bounds[g + 1] if total > 0 else 0):
            running += weight[i]
            while reached < len(shares) and running >= (shares[reached] - _ROUND_OFF) * total:
                found[g, reached] = ordered[i]
                reached += 1
            while passed < len(shares) and running > (shares[passed] + _ROUND_OFF) * total:
                found[g, passed] = (found[g, passed] + ordered[i]) / 2
                passed += 1
        for k in range(passed, len(shares)):
            found[g, k] = np.nan


@kernel
def gather_nearest(
    bounds: Ints, values: Floats, weight: Floats, point_bounds: Ints, points: Floats, sums: Floats
) -> None:
    """Add each ascending value's weight to the nearest of its group's ascending points, or to the
    lower of two."""
    for g in range(len(bounds) - 1):
        p = point_bounds[g]
        for i in span(bounds[g], bounds[g + 1]):
            while p + 1 < point_bounds[g + 1] and values[i] - points[p] > points[p + 1] - values[i]:
                p += 1
            sums[p] += weight[i]
