"""Sums over the pairs (i, j) in which i leaves the risk set first and j is at risk then.

A pair weighs first[i] * second[j], and earns 1 if i has the higher rank and 1/2 for a tie. Rows
are sorted by group, time and status; those of equal time and status leave together and are no
pair. Under delayed entry, `entries` has for each row, in the order of entry: the position from
which it is at risk, its rank and its second weight. Given None, numba leaves all that out.

A call covers the positions from `low` to `high`, which must not divide rows that leave together.
Calls on different stretches can run side by side, each with a tree of its own.
"""

from typing import TypeAlias

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import kernel
from survacc.numerics.tree import (
    LOOKAHEAD,
    tree_add,
    tree_below,
    tree_build,
    tree_clear,
    tree_fill,
    tree_prefetch,
)

Entering: TypeAlias = tuple[Ints, Ints, np.ndarray]


@kernel
def sweep_later(
    bounds: Ints,
    time: Floats,
    status: Ints,
    entries: Entering | None,
    ranks: Ints,
    first: np.ndarray,
    second: np.ndarray,
    low: int,
    high: int,
    tree: np.ndarray,
    totals: Floats,
    row_earned: Floats,
    row_possible: Floats,
) -> None:
    """Per group, the rows of `totals`: the weight that pairs earn, and all their weight.

    Where their arrays are not empty, also those two sums over j for each row i. The sweep runs
    back in time, with the tree holding everyone who outlasts the current row.
    """
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        if stop <= low or start >= high:
            continue
        top = tree_clear(tree, ranks[start:stop])
        added, k = min(stop, high), stop - 1
        present = stop - added
        at_risk = group_earned = group_possible = 0.0
        if present:
            tree_fill(tree, ranks[added:stop], second[added:stop], 1)
            if entries is not None:
                while k >= start and entries[0][k] >= added:
                    present -= 1
                    k -= 1
                tree_fill(tree, entries[1][k + 1 : stop], entries[2][k + 1 : stop], -1)
            at_risk = tree_build(tree, top)
        for position in range(added - 1, max(start, low) - 1, -1):
            i, after = np.uint64(position), np.uint64(position + 1)
            tree_prefetch(tree, top, ranks[np.uint64(max(position - LOOKAHEAD, start))])
            if position + 1 < stop and (time[i] != time[after] or status[i] != status[after]):
                while added > position + 1:
                    added -= 1
                    j = np.uint64(added)
                    tree_add(tree, top, ranks[j], second[j])
                    at_risk += second[j]
                    present += 1
                if entries is not None:
                    positions, entry_ranks, weights = entries
                    while k >= start and positions[np.uint64(k)] > position:
                        tree_prefetch(tree, top, entry_ranks[np.uint64(max(k - LOOKAHEAD, start))])
                        j = np.uint64(k)
                        leaving = float(weights[j])  # a count is unsigned
                        tree_add(tree, top, entry_ranks[j], -leaving)
                        at_risk -= leaving
                        present -= 1
                        k -= 1
            # Taking weights out leaves round-off, which must not pass for a partner.
            own = first[i] if present else 0.0
            own_earned, own_possible = own * tree_below(tree, top, ranks[i]), own * at_risk
            group_earned += own_earned
            group_possible += own_possible
            if len(row_earned):
                row_earned[i] = own_earned
            if len(row_possible):
                row_possible[i] = own_possible
        totals[0, g], totals[1, g] = group_earned, group_possible


@kernel
def take_off_possible(
    bounds: Ints,
    time: Floats,
    status: Ints,
    first: np.ndarray,
    second: np.ndarray,
    share: Floats,
    row_earned: Floats,
) -> None:
    """Subtract `share[g]` of each row's `row_possible`, which without entries needs no memory."""
    for g in range(len(bounds) - 1):
        later = at_risk = 0.0
        for position in range(bounds[g + 1] - 2, bounds[g] - 1, -1):
            i, after = np.uint64(position), np.uint64(position + 1)
            later += second[after]
            at_risk = later if time[i] != time[after] or status[i] != status[after] else at_risk
            row_earned[i] -= share[g] * first[i] * at_risk


@kernel
def sweep_earlier(
    bounds: Ints,
    time: Floats,
    status: Ints,
    entries: Entering | None,
    ranks: Ints,
    first: np.ndarray,
    second: np.ndarray,
    low: int,
    high: int,
    tree: np.ndarray,
    share: Floats,
    surplus: Floats,
    before_entry: Floats,
) -> None:
    """Add to `surplus[j]` the sum over i of pair weight * (what the pair earns - `share[g]`).

    The sweep runs forward in time, with the tree holding everyone who has left. What the k-th row
    to enter would have collected before it did is taken back by adding `before_entry[k]`.
    """
    k = 0
    if entries is not None:
        while k < len(ranks) and entries[0][k] < low:
            k += 1
    for g in range(len(bounds) - 1):
        start, stop = bounds[g], bounds[g + 1]
        if stop <= low or start >= high:
            continue
        top = tree_clear(tree, ranks[start:stop])
        added, departed, spare = max(start, low), 0.0, 1 - share[g]
        if added > start:
            tree_fill(tree, ranks[start:added], first[start:added], 1)
            departed = tree_build(tree, top)
        for position in range(added, min(stop, high)):
            j, before = np.uint64(position), np.uint64(position - 1)
            tree_prefetch(tree, top, ranks[np.uint64(min(position + LOOKAHEAD, stop - 1))])
            if position > start and (time[j] != time[before] or status[j] != status[before]):
                while added < position:
                    i = np.uint64(added)
                    tree_add(tree, top, ranks[i], first[i])
                    departed += first[i]
                    added += 1
            if entries is not None:
                positions, entry_ranks, weights = entries
                while k < len(ranks) and positions[np.uint64(k)] <= position:
                    tree_prefetch(tree, top, entry_ranks[np.uint64(min(k + LOOKAHEAD, stop - 1))])
                    i = np.uint64(k)
                    below = tree_below(tree, top, entry_ranks[i])
                    before_entry[i] = weights[i] * (below - spare * departed)
                    k += 1
            surplus[j] += second[j] * (spare * departed - tree_below(tree, top, ranks[j]))
