"""The bands of one prediction: the cohort is halved at its median, and each half again.

The halves form a binary tree, whose nodes are numbered as in a heap. Every window uses the same
tree, and goes down as far as its weights allow. A band is named by its first leaf.
"""

from dataclasses import dataclass

import numpy as np

from survacc.data.censoring.dependence import subjects_below
from survacc.data.censoring.kaplan_meier import DEPTH, MAX_BANDS
from survacc.data.cohort import Cohort
from survacc.numerics.arrays import CENSORED, CONTINUED, NO_FLOATS, Bools, Floats, Ints
from survacc.numerics.compiled import kernel, span
from survacc.numerics.searching import first_above

# A band has at least this many subjects, and at least the square root of their number.
FEWEST = 20
# Nobody may carry more than this share of a band's weight.
_LARGEST_SHARE = 0.2
# A part of the cohort that nobody stands for is put down to chance if fewer than this many of its
# members were expected to be followed to the end.
_EXPECTED_FOLLOWED = 3.0
_NODES = 2 * MAX_BANDS


@dataclass(eq=False)
class Halving:
    leaf: Ints  # of each row
    usable_until: Ints  # by stratum and node, the last stop at which the node may be a band
    last_rows: Ints  # by stratum and node
    lost: Floats  # by stratum and node, the share of the stratum that is lost after the last row

    @classmethod
    def of(cls, cohort: Cohort, ranks: Ints, reach: Ints) -> "Halving":
        """`reach` is each stratum's latest stop of any window. A stratum with -1 is skipped."""
        leaf, count = np.zeros(len(cohort), np.uint8), cohort.count
        count = NO_FLOATS if count is None else count
        _find_leaves(cohort.bounds, reach, ranks, cohort.time, count, leaf)
        return cls._measured(cohort, leaf, count, _LARGEST_SHARE, reach)

    @classmethod
    def _measured(
        cls, cohort: Cohort, leaf: Ints, count: Floats, largest: float, reach: Ints
    ) -> "Halving":
        shape = len(cohort.bounds) - 1, _NODES
        found = np.full(shape, -1), np.full(shape, -1), np.zeros(shape)
        rows = cohort.status, cohort.weight, count, leaf
        _measure(cohort.bounds, reach, *rows, largest, *found)
        return cls(leaf, *found)

    def resampled(self, kept: Ints, cohort: Cohort, reach: Ints) -> "Halving":
        """A resample keeps its bands, and merges only those that would lose weight."""
        return self._measured(cohort, self.leaf[kept], NO_FLOATS, 2.0, reach)

    def depths(self, stops: Ints, is_chosen: Bools) -> Ints:
        """For each repeat of each stratum, and each leaf: how deep in the tree its band lies.

        It is 0 in those that are not chosen.
        """
        depths = np.zeros((len(stops), MAX_BANDS), np.uint8)
        _find_depths(self.usable_until, stops, is_chosen, depths)
        return depths

    def lost_shares(self, stops: Ints, is_chosen: Bools, followed: Floats) -> Floats:
        """The share of each chosen stratum that resembles nobody who is followed to the end.

        The first row leaves out what may be due to chance, and the second has all of it.
        `followed` is how many subjects would be followed, if nobody had an event.
        """
        shares = np.zeros((2, len(stops)))
        _add_up_lost(self.lost, self.last_rows, stops, is_chosen, followed, shares)
        return shares


@kernel
def _find_leaves(
    bounds: Ints, reach: Ints, ranks: Ints, time: Floats, count: Floats, leaf: Ints
) -> None:
    cuts = np.empty(MAX_BANDS + 1, np.int64)
    for g in range(len(bounds) - 1):
        if reach[g] < 0:
            continue
        rows = slice(bounds[g], bounds[g + 1])
        own, times, counts = ranks[rows], time[rows], count[rows]
        below = subjects_below(own, counts)
        # The middle subject joins the half with the longer times, whichever way the score points.
        drift = 0.0
        for i in range(len(own)):
            above_middle = below[own[i]] + below[own[i] + 1] - below[-1]
            drift += times[i] * above_middle * (counts[i] if len(counts) else 1.0)
        fewest, width = max(FEWEST, np.sqrt(below[-1])), MAX_BANDS
        cuts[0], cuts[MAX_BANDS] = 0, len(below) - 1
        while width > 1:
            for first in range(0, MAX_BANDS, width):
                low, high = cuts[first], cuts[first + width]
                middle = (below[low] + below[high]) / 2
                cut = min(first_above(below, low, high + 1, middle), high)
                excess = below[cut] + below[max(cut - 1, low)] - 2 * middle
                cut -= cut > low and (excess > 0 or (excess == 0 and drift > 0))
                is_large = min(below[cut] - below[low], below[high] - below[cut]) >= fewest
                cuts[first + width // 2] = cut if is_large else high
            width //= 2
        of_rank = np.empty(len(below), np.uint8)
        for k in range(MAX_BANDS):
            of_rank[cuts[k] : cuts[k + 1]] = k
        for i in range(len(own)):
            leaf[bounds[g] + i] = of_rank[np.uint64(own[i])]


@kernel
def _measure(
    bounds: Ints,
    reach: Ints,
    status: Ints,
    weight: Floats,
    count: Floats,
    leaf: Ints,
    largest: float,
    usable_until: Ints,
    last_rows: Ints,
    lost: Floats,
) -> None:
    """Follow each node's own censoring curve until someone's weight passes the `largest` share.

    A node's weights add up to its size, so nobody's can do that while enough are still at risk.
    """
    at_risk, room, inverse = np.empty(_NODES), np.empty(_NODES), np.empty(_NODES)
    heaviest, left, in_doubt = np.empty(_NODES), np.empty(_NODES), np.empty(MAX_BANDS, np.int64)
    for g in range(len(bounds) - 1):
        if reach[g] < 0:
            continue
        until, last = usable_until[g], last_rows[g]
        at_risk[:], heaviest[:], left[:], inverse[:] = 0.0, 0.0, 0.0, 1.0
        for row in span(bounds[g], bounds[g + 1]):
            if status[row] != CONTINUED:
                node = MAX_BANDS + leaf[row]
                at_risk[node], last[node] = at_risk[node] + weight[row], row
                left[node] += weight[row] * (np.int64(row) >= reach[g])
                heaviest[node] = max(
                    heaviest[node], weight[row] / (count[row] if len(count) else 1)
                )
        for node in range(MAX_BANDS - 1, 0, -1):
            left[node] = left[2 * node] + left[2 * node + 1]
            at_risk[node] = at_risk[2 * node] + at_risk[2 * node + 1]
            heaviest[node] = max(heaviest[2 * node], heaviest[2 * node + 1])
            last[node] = max(last[2 * node], last[2 * node + 1])
        total = at_risk[1]
        for node in range(_NODES):
            room[node] = (1 + 1e-9) * largest * at_risk[node] / heaviest[node]
            until[node] = bounds[g + 1] if room[node] >= 1 else -1
        in_doubt[:] = 0
        for own_leaf in range(MAX_BANDS):
            for level in range(DEPTH + 1):
                above = (MAX_BANDS + own_leaf) >> level
                if left[above] * largest < heaviest[above]:
                    in_doubt[own_leaf] = level + 1
        for i in span(bounds[g], reach[g]):
            w, place = weight[i], np.uint64(MAX_BANDS + leaf[i])
            if not in_doubt[leaf[i]]:
                continue
            if status[i] < CENSORED:
                for depth in span(0, in_doubt[leaf[i]]):
                    at_risk[place >> depth] -= w
            elif status[i] == CENSORED:
                for depth in span(0, in_doubt[leaf[i]]):
                    own = place >> depth
                    at_risk[own] -= w
                    is_last = last[own] == np.int64(i)
                    if is_last:
                        lost[g, own] = w * inverse[own] / total
                    inverse[own] *= 1 + w / at_risk[own]
                    if is_last or not 0 < inverse[own] <= room[own]:
                        until[own] = min(until[own], np.int64(i))


@kernel
def _find_depths(usable_until: Ints, stops: Ints, is_chosen: Bools, depths: Ints) -> None:
    for k in range(len(stops)):
        until = usable_until[k % len(usable_until)]
        leaf = 0
        while is_chosen[k] and leaf < MAX_BANDS:
            depth = 0
            while depth < DEPTH:
                left = ((MAX_BANDS + leaf) >> (DEPTH - depth - 1)) & ~1
                if min(until[left], until[left + 1]) < stops[k]:
                    break
                depth += 1
            for same_band in span(leaf, leaf + (MAX_BANDS >> depth)):
                depths[k, same_band] = depth
            leaf += MAX_BANDS >> depth


@kernel
def _add_up_lost(
    lost: Floats, last_rows: Ints, stops: Ints, is_chosen: Bools, followed: Floats, shares: Floats
) -> None:
    """The sum over the nodes of one depth, at the depth where it is largest."""
    for k in range(len(stops)):
        own, last = lost[k % len(lost)], last_rows[k % len(lost)]
        for depth in range(DEPTH + 1 if is_chosen[k] else 0):
            beyond_chance = total = 0.0
            for node in span(1 << depth, 2 << depth):
                share = own[node] if last[node] < stops[k] else 0.0
                beyond_chance += share if share * followed[k] >= _EXPECTED_FOLLOWED else 0.0
                total += share
            shares[0, k], shares[1, k] = max(shares[0, k], beyond_chance), max(shares[1, k], total)
