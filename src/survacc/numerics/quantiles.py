"""Weighted quantiles and histograms of values that are sorted within groups."""

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel, span

# Sums of equal weights that are no whole numbers miss a share of their total by round-off.
_ROUND_OFF = 1e-11


@kernel
def neighbours(bounds: Ints, weight: Floats, shares: Floats, low: Ints, high: Ints) -> None:
    """Per group and ascending share, the first positions at which the cumulative weight reaches
    and passes that share, or -1 in a group without weight.

    The mean of those two values is the quantile that changes neither with the unit of the weights
    nor when a row of weight k becomes k rows.
    """
    for g in range(len(bounds) - 1):
        total = running = 0.0
        for i in span(bounds[g], bounds[g + 1]):
            total += weight[i]
        low[g], high[g] = -1, -1
        reached = passed = 0
        for i in range(bounds[g], bounds[g + 1]):
            if weight[i] > 0:
                running += weight[i]
                while reached < len(shares) and running >= (shares[reached] - _ROUND_OFF) * total:
                    low[g, reached] = i
                    reached += 1
                while passed < len(shares) and running > (shares[passed] + _ROUND_OFF) * total:
                    high[g, passed] = i
                    passed += 1


@kernel
def gather_nearest(
    bounds: Ints, values: Floats, weight: Floats, point_bounds: Ints, points: Floats, sums: Floats
) -> None:
    """Add each value's weight to the nearest of its group's ascending points, the lower of two."""
    for g in range(len(bounds) - 1):
        p = point_bounds[g]
        for i in span(bounds[g], bounds[g + 1]):
            while p + 1 < point_bounds[g + 1] and values[i] - points[p] > points[p + 1] - values[i]:
                p += 1
            sums[p] += weight[i]
