"""Pairs of a case i and a later row j, when j's weight is 1 / G of its band at the time of i.

That weight changes as the sweep goes, so it cannot be stored with j. Instead the tree keeps the
bands apart, and a case reads each band by itself. A band that lies wholly below or above the case
needs only its total. For the prediction that made the bands, that is all of them but one.

An item is a distinct pair of band and rank. Item k of band b has the slot 2k + b + 1, and a rank
that the band lacks falls into the slot between two items.
"""

from typing import TypeAlias

import numpy as np

from survacc.data.censoring.kaplan_meier import MAX_BANDS
from survacc.data.cohort import Cohort
from survacc.data.entries import NO_ENTRIES
from survacc.data.scores import Scores
from survacc.numerics.arrays import Bools, Floats, Ints
from survacc.numerics.compiled import inner, kernel, vector_sum
from survacc.numerics.sorting import dense_ranks
from survacc.numerics.sums import highest
from survacc.numerics.tree import (
    LOOKAHEAD,
    new_tree,
    tree_add,
    tree_below,
    tree_clear,
    tree_prefetch,
)

# Rows' time, status, rank, band, item, 1 / G, and first and second weight.
Rows: TypeAlias = tuple[Floats, Ints, Ints, Ints, Ints, Floats, Floats, Floats]
# Each item's rank, each band's first item, its lowest and highest rank, and by bucket of ranks:
# each band's first item from there on, and the bands that reach into the bucket.
Index: TypeAlias = tuple[Ints, Ints, Ints, Ints, Ints, Ints]
_BUCKET_BITS = 6


class BandedPairs:
    """`OrderedPairs` in which a pair weighs `first[i] * weight[j] / G_j(time_i -)`.

    Only the groups that are `wanted` have pairs.
    """

    def __init__(
        self,
        cohort: Cohort,
        scores: Scores,
        first: Floats,
        band: Ints,
        inverse: Floats,
        wanted: Bools,
        by_row: bool,
    ) -> None:
        ranks, entry = scores.ranks, cohort.entry or NO_ENTRIES
        if wanted.all():
            items = dense_ranks(band * float(scores.n_ranks) + ranks, cohort.bounds)
        else:
            own, items = np.flatnonzero(cohort.per_row(wanted)), np.empty_like(ranks)
            keys = band[own] * float(scores.n_ranks) + ranks[own]
            items[own] = dense_ranks(keys, own.searchsorted(cohort.bounds))
        weight = np.array(cohort.weight)
        rows = cohort.time, cohort.status, ranks, band, items, inverse, first, weight
        strata = np.flatnonzero(cohort.per_stratum(wanted))
        self._cohort = cohort
        self._data = (cohort.bounds, strata, rows, entry.rows, entry.positions)
        self._tree = new_tree(2 * int(cohort.sizes.max()) + MAX_BANDS + 1, first)
        totals = np.zeros((2, len(cohort.bounds) - 1))
        self._sums = np.zeros((4, len(cohort) * by_row))
        _sweep_later(*self._data, self._tree, totals, self._sums)
        self.earned, self.possible = cohort.pooled(totals[0]), cohort.pooled(totals[1])
        self.row_earned, self.row_possible = self._sums[:2]

    def surplus_as_first(self, share: Floats) -> Floats:
        return np.asarray(self.row_earned - self._cohort.per_row(share) * self.row_possible)

    def surplus_of_band(self, share: Floats) -> Floats:
        """For each row, that of its band's members against the cases after it."""
        return np.asarray(self._sums[2] - self._cohort.per_row(share) * self._sums[3])

    def add_surplus_as_second(self, share: Floats, surplus: Floats) -> None:
        _sweep_earlier(*self._data, self._tree, self._cohort.per_stratum(share), surplus)


@kernel
def _index(ranks: Ints, band: Ints, items: Ints) -> Index:
    item_rank = np.empty(highest(items) + 1, np.int32)
    buckets = (highest(ranks) >> _BUCKET_BITS) + 1
    starts = np.full(MAX_BANDS + 1, len(item_rank), np.int32)
    for i in range(len(ranks)):
        item_rank[items[i]], starts[band[i]] = ranks[i], min(starts[band[i]], items[i])
    lows, highs = np.zeros(MAX_BANDS, np.int32), np.full(MAX_BANDS, 2**31 - 1, np.int32)
    firsts, reach = np.empty((buckets, MAX_BANDS), np.int32), np.zeros((buckets, 2), np.int32)
    for b in range(MAX_BANDS - 1, -1, -1):
        k = starts[b] = min(starts[b], starts[b + 1])
        lows[b] = highs[b]
        if k < starts[b + 1]:
            lows[b], highs[b] = item_rank[k], item_rank[starts[b + 1] - 1]
            for bucket in range(lows[b] >> _BUCKET_BITS, (highs[b] >> _BUCKET_BITS) + 1):
                while item_rank[k] >> _BUCKET_BITS < bucket:
                    k += 1
                firsts[bucket, b] = k
                reach[bucket, 0], reach[bucket, 1] = b, max(reach[bucket, 1], b + 1)
    return item_rank, starts, lows, highs, firsts, reach


@inner
def _slot_of_rank(index: Index, b: int, rank: int) -> int:
    """For a rank within the band's range."""
    item_rank, k = index[0], np.int64(index[4][rank >> _BUCKET_BITS, b])
    while item_rank[k] < rank:
        k += 1
    return int(2 * k + b + (item_rank[k] == rank))


@vector_sum
def _whole_bands(inverse: Floats, at_risk: Floats, highs: Ints, rank: int) -> tuple[float, float]:
    """The weight of the bands that lie wholly below a rank, and of all."""
    below = total = 0.0
    for b in range(MAX_BANDS):
        mass = inverse[b] * at_risk[b]
        below, total = below + (mass if highs[b] < rank else 0.0), total + mass
    return below, total


@kernel
def _sweep_later(
    bounds: Ints,
    strata: Ints,
    rows: Rows,
    entering: Ints,
    meets: Ints,
    tree: Floats,
    totals: Floats,
    sums: Floats,
) -> None:
    """As `sweep_later`. The rows of `sums` are a row's two sums, and those of its band so far."""
    time, status, ranks, band, items, inverse, first, second = rows
    now, at_risk, present = np.empty(MAX_BANDS), np.empty(MAX_BANDS), np.empty(MAX_BANDS, np.int64)
    band_earned, band_possible, by_row = np.empty(MAX_BANDS), np.empty(MAX_BANDS), sums.shape[1] > 0
    for g in strata:
        start, stop = bounds[g], bounds[g + 1]
        index = _index(ranks[start:stop], band[start:stop], items[start:stop])
        item_rank, starts, lows, highs, _, reach = index
        top = tree_clear(tree, np.full(1, 2 * len(item_rank) + MAX_BANDS, np.int32))
        now[:], at_risk[:], present[:], band_earned[:], band_possible[:] = 0.0, 0.0, 0, 0.0, 0.0
        added, k = stop, min(stop, len(entering)) - 1
        for i in range(stop - 1, start - 1, -1):
            soon = max(i - LOOKAHEAD, start)
            tree_prefetch(tree, top, 2 * items[soon] + band[soon] + 1)
            if i + 1 < stop and (time[i] != time[i + 1] or status[i] != status[i + 1]):
                while added > i + 1 or (k >= start and meets[k] > i):
                    joins = added > i + 1
                    added, k = added - joins, k - (not joins)
                    j, sign = (added, 1) if joins else (np.int64(entering[k + 1]), -1)
                    b = band[j]
                    tree_add(tree, top, 2 * items[j] + b + 1, sign * second[j])
                    present[b], now[b] = present[b] + sign, inverse[j] if joins else now[b]
                    at_risk[b] = (at_risk[b] + sign * second[j]) * (present[b] > 0)
            earned = possible = 0.0
            if by_row:
                sums[2, i], sums[3, i] = band_earned[band[i]], band_possible[band[i]]
            if first[i] > 0:
                rank = ranks[i]
                earned, possible = _whole_bands(now, at_risk, highs, rank)
                for c in range(reach[rank >> _BUCKET_BITS, 0], reach[rank >> _BUCKET_BITS, 1]):
                    if lows[c] <= rank <= highs[c] and present[c]:
                        slot = (
                            2 * items[i] + c + 1 if c == band[i] else _slot_of_rank(index, c, rank)
                        )
                        below = tree_below(tree, top, slot) - tree_below(
                            tree, top, 2 * starts[c] + c
                        )
                        earned += now[c] * below
                        band_earned[c] += first[i] * now[c] * below
                for c in range(MAX_BANDS if by_row else 0):
                    mass = first[i] * now[c] * at_risk[c]
                    band_earned[c] += mass if highs[c] < rank else 0.0
                    band_possible[c] += mass
                totals[0, g] += first[i] * earned
                totals[1, g] += first[i] * possible
            if by_row:
                sums[0, i], sums[1, i] = first[i] * earned, first[i] * possible


@kernel
def _sweep_earlier(
    bounds: Ints,
    strata: Ints,
    rows: Rows,
    entering: Ints,
    meets: Ints,
    tree: Floats,
    share: Floats,
    surplus: Floats,
) -> None:
    """As `sweep_earlier`. Each band's part of the tree holds the cases within its range."""
    time, status, ranks, band, items, inverse, first, second = rows
    now, whole, after = np.empty(MAX_BANDS), np.empty(MAX_BANDS), np.empty(len(time))
    for g in strata:
        start, stop = bounds[g], bounds[g + 1]
        index = _index(ranks[start:stop], band[start:stop], items[start:stop])
        item_rank, starts, lows, highs, _, reach = index
        top = tree_clear(tree, np.full(1, 2 * len(item_rank) + MAX_BANDS, np.int32))
        now[:], whole[:] = 0.0, 0.0
        for i in range(stop - 1, start - 1, -1):
            after[i], now[band[i]] = now[band[i]], inverse[i]
        added, k = start, start
        for j in range(start, stop):
            soon = min(j + LOOKAHEAD, stop - 1)
            tree_prefetch(tree, top, 2 * items[soon] + band[soon] + 1)
            if j > start and (time[j] != time[j - 1] or status[j] != status[j - 1]):
                for i in range(added, j):
                    now[band[i]] = after[i]
                for i in range(added, j):
                    if first[i] > 0:
                        rank, own, level = ranks[i], first[i], share[g]
                        for c in range(MAX_BANDS):
                            whole[c] += own * now[c] * ((highs[c] < rank) - level)
                        for c in range(
                            reach[rank >> _BUCKET_BITS, 0], reach[rank >> _BUCKET_BITS, 1]
                        ):
                            if lows[c] <= rank <= highs[c]:
                                tree_add(tree, top, _slot_of_rank(index, c, rank), own * now[c])
                added = j
            # What a late entrant would have collected before it entered is taken back.
            while True:
                enters = k < min(stop, len(entering)) and meets[k] <= j
                row, k = np.int64(entering[k]) if enters else j, k + enters
                b = np.int64(band[row])
                above = tree_below(tree, top, 2 * starts[b + 1] + b)
                above -= tree_below(tree, top, 2 * items[row] + b + 1)
                surplus[row] += (1 - 2 * enters) * second[row] * (whole[b] + above)
                if not enters:
                    break
