"""Sums over the pairs of a case and a later row, when each slab of cases has values of its own."""

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, span
from survacc.numerics.searching import first_above
from survacc.numerics.tree import tree_add, tree_below, tree_build, tree_clear, tree_fill

_CHUNK = 256


@kernel
def judge_slabs(
    values: Floats,
    gone: int,
    edges: Ints,
    cases: Ints,
    case_weight: Floats,
    ordered: Floats,
    bounds: Ints,
    row: Ints,
    weight: Floats,
    met: Ints,
    tree: Floats,
    totals: Floats,
    by_row: Floats,
) -> None:
    """Add the weight of pairs in which the case has the lower value, and of all pairs.

    In stratum s, slab k has the cases `edges[s, k]:edges[s, k + 1]` and in `values[k]` those of the
    rows from `gone` on. `ordered` has the cases' values, sorted slab by slab. Partner j is the row
    `row[j]`, and pairs with the cases below `met[j]`. A NaN value makes the first total NaN.
    """
    all_ranks, case_ranks = np.empty(len(row), np.int32), np.empty(len(ordered), np.int32)
    room, top, done = np.empty(_CHUNK), np.empty(1, np.int32), 0
    for s in range(len(edges)):
        for k in range(len(values)):
            first, size = edges[s, k], edges[s, k + 1] - edges[s, k]
            if size == 0:
                continue
            own, done = ordered[done : done + size], done + size
            later = slice(first_above(met, bounds[s], bounds[s + 1], first), bounds[s + 1])
            rows, weights, reach, ranks = row[later], weight[later], met[later], all_ranks[later]
            positions, masses = cases[first : first + size], case_weight[first : first + size]
            nulls = _place(values[k], gone, positions, own, room, case_ranks)
            nulls += _place(values[k], gone, rows, own, room, ranks)

            top[0] = 2 * size
            highest, added, mass = tree_clear(tree, top), 0, 0.0
            lower = possible = magnitude = 0.0
            for j in span(0, len(rows)):
                while added < size and first + added < reach[j]:
                    tree_add(tree, highest, case_ranks[added], masses[added])
                    mass, added = mass + masses[added], added + 1
                below = weights[j] * tree_below(tree, highest, ranks[j])
                lower, possible = lower + below, possible + weights[j] * mass
                magnitude += abs(weights[j]) * mass
                if by_row.shape[1]:
                    by_row[0, np.uint32(rows[j])] += below
                    by_row[1, np.uint32(rows[j])] += weights[j] * mass
            totals[0, s] += np.nan if nulls else lower
            totals[1, s] += possible
            totals[2, s] += magnitude
            if not by_row.shape[1]:
                continue

            tree_clear(tree, top)
            j = first_above(reach, 0, len(reach), first + size - 1)
            tree_fill(tree, ranks[j:], weights[j:], 1)
            mass = tree_build(tree, highest)
            for i in range(size - 1, -1, -1):
                while j > 0 and reach[j - 1] > first + i:
                    j -= 1
                    tree_add(tree, highest, ranks[j], weights[j])
                    mass += weights[j]
                by_row[0, positions[i]] += masses[i] * (
                    mass - tree_below(tree, highest, case_ranks[i])
                )
                by_row[1, positions[i]] += masses[i] * mass


@inner
def _place(
    values: Floats, gone: int, rows: Ints, ordered: Floats, room: Floats, ranks: Ints
) -> int:
    """Twice the number of `ordered` values below each row's, and 1 more for a tie. Counts NaN.

    The searches of many rows take their steps together, so that none waits for memory.
    """
    nulls, last = 0, len(ordered) - 1
    for start in range(0, len(rows), _CHUNK):
        size, left, found = min(_CHUNK, len(rows) - start), len(ordered), ranks[start:]
        for k in span(0, size):
            room[k], found[k] = values[np.uint32(rows[np.uint64(start) + k] - gone)], 0
            nulls += room[k] != room[k]
        while left > 1:
            half = np.int32(left // 2)
            for k in span(0, size):
                found[k] += half * (ordered[np.uint32(found[k] + half - 1)] < room[k])
            left -= left // 2
        for k in span(0, size):
            below = found[k] + (ordered[np.uint32(found[k])] < room[k])
            found[k] = 2 * below + (ordered[np.uint32(min(below, last))] == room[k])
    return nulls
