"""Pairs among the controls of each time, as running sums over rows that join and leave.

The times are `EventTimes`. A sum keeps its digits while it grows, so each group is swept
from both ends towards its fullest time: forward, rows join as they enter and leave as they end;
backward, the reverse. Without late entry the fullest time is the first, and nobody leaves.
"""

import math

import numpy as np

from survacc.numerics.arrays import Floats, Ints
from survacc.numerics.compiled import inner, kernel, span
from survacc.numerics.sums import add_exactly
from survacc.numerics.tree import LOOKAHEAD, tree_add, tree_below, tree_clear, tree_prefetch

# Ranks, first weights and second weights: of the rows in order of time, or of entry.
Rows = tuple[Ints, np.ndarray, np.ndarray]


@kernel
def find_fullest(time_bounds: Ints, stops: Ints, entered: Ints, fullest: Ints) -> None:
    """Each group's first time with the most controls."""
    for g in range(len(fullest)):
        fullest[g], most = time_bounds[g], 0
        for q in range(time_bounds[g], time_bounds[g + 1]):
            if entered[q] - stops[q] > most:
                fullest[g], most = q, entered[q] - stops[q]


@kernel
def running_sums(
    bounds: Ints,
    time_bounds: Ints,
    fullest: Ints,
    starts: Ints,
    stops: Ints,
    entered: Ints,
    ending: Rows,
    entering: Rows,
    flipped: bool,
    step: int,
    tree: np.ndarray,
    sums: Floats,
) -> float:
    """At each time, a sum of first[i] second[j] over pairs in which i outranks j or, if
    `flipped`, j outranks i. Ties count half, and a control with itself a quarter.

    A row that joins the controls adds its pairs with them as i, and one that leaves takes them
    away. So only an unflipped and a flipped sweep together give the pairs among the controls. The
    rows from `starts[q]` to `stops[q]` add theirs for that time alone.

    The rows of `sums` are that, Σ second over the controls, and Σ first over the other rows. A
    `step` of 1 fills them before `fullest`, and -1 from there on.

    Gives the strain: the most that Σ second has shrunk from its peak, times the fourth root of the
    changes until then. Round-off in pairs grows as the product of the two directions' strains.
    """
    ranks, first, _ = ending
    strain = 0.0
    for g in range(len(bounds) - 1):
        low, high = (time_bounds[g], fullest[g]) if step > 0 else (fullest[g], time_bounds[g + 1])
        if low == high:
            continue
        top = tree_clear(tree, ranks[bounds[g] : bounds[g + 1]])
        # The highest rank, and the offset and sign with which the tree reads a rank.
        order = (top, top, -1) if flipped else (top, 0, 1)
        origin = row = entry = bounds[g] if step > 0 else bounds[g + 1]
        totals, peak = (0.0, 0.0, 0.0), 0.0
        for passed in range(high - low):
            q = np.uint64(low + passed if step > 0 else high - 1 - passed)
            if step > 0:
                totals = _change(tree, order, entering, entry, entered[q], 1, 1, totals)
                peak = max(peak, totals[2])
                totals = _change(tree, order, ending, row, stops[q], 1, -1, totals)
            else:
                totals = _change(tree, order, ending, row, stops[q], -1, 1, totals)
                peak = max(peak, totals[2])
                totals = _change(tree, order, entering, entry, entered[q], -1, -1, totals)
            row, entry, (pairs, lost, mass), own = stops[q], entered[q], totals, 0.0
            for i in span(starts[q], stops[q]):
                lost += first[i] * tree_below(tree, top, order[1] + order[2] * ranks[i])
                own += first[i]
            # Taking weights out leaves round-off, which must not pass for a control.
            sums[1, q] = mass if entry > row else np.nan
            sums[0, q], sums[2, q] = pairs + lost, own
            if entry > row:
                changes = step * (row + entry - 2 * origin)
                strain = max(strain, (peak / mass) ** 4 * changes)
    return math.pow(strain, 0.25)


@inner
def _change(
    tree: np.ndarray,
    order: tuple[int, int, int],
    rows: Rows,
    start: int,
    stop: int,
    step: int,
    sign: int,
    totals: tuple[float, float, float],
) -> tuple[float, float, float]:
    """Let the rows between two bounds join the controls, or with a `sign` of -1 leave them."""
    (top, offset, direction), (ranks, first, second), (pairs, lost, mass) = order, rows, totals
    while start != stop:
        at = start if step > 0 else start - 1
        i, ahead = np.uint64(at), np.uint64(max(min(at + step * LOOKAHEAD, len(ranks) - 1), 0))
        tree_prefetch(tree, top, offset + direction * ranks[ahead])
        rank, weight = offset + direction * ranks[i], sign * second[i]
        # If scores drift with time, the sum grows without bound while the other sweep's falls.
        change = sign * first[i] * (tree_below(tree, top, rank) + weight / 4)
        pairs, lost = add_exactly(pairs, lost, change)
        tree_add(tree, top, rank, weight)
        mass += weight
        start += step
    return pairs, lost, mass
