"""Pairs within a changing set of rows, where the first of a pair is weighted by its hazard.

The set's totals are W = Σ weight, H = Σ weight exp(score), and
P = Σ weight_i exp(score_i) weight_j over pairs with score_i > score_j, ties and i = j at half.

Taking a row out by subtraction would leave nothing of the others if its hazard dwarfed theirs. So
the rows are the leaves of a tree, in order of score, and each change recomputes the leaf's
ancestors from their children: P = P_lower + P_upper + H_upper W_lower. Tied rows need no care,
since either order of two gives the same as half of each.

Every node also has a `shift`: its H and P are in units of exp(shift).
"""

from typing import TypeAlias

import numpy as np

from survacc.arrays import Floats, Ints
from survacc.kernels.compiled import inner, kernel, span
from survacc.kernels.incident import distinct_places, list_changes

Totals: TypeAlias = tuple[float, float, float, float]  # W, H, P, shift

# Shifts are multiples of this, so ordinary scores all share one and need no rescaling.
_SHIFT_STEP = 256.0
# The tree is worked through one block of leaves at a time, which stays in the cache. If blocks
# were a power of two long, they would all compete for the same cache lines.
_BLOCK = 1000
_BATCH = 256


def control_totals(
    bounds: Ints,
    score: Floats,
    weight: Floats,
    ranks: Ints,
    entry_rows: Ints,
    moments: Ints,
    stops: Ints,
    entered: Ints,
) -> Floats:
    """W, H, P and shift of the controls at each moment, as `kernels.incident` describes those.

    Rows `entry_rows[entered[q]:]` of the group have yet to enter at moment q.
    """
    largest = int(np.diff(bounds).max(initial=0))
    n_changes, n_blocks = largest * (2 if len(entry_rows) else 1), largest // _BLOCK + 1
    place, changes = np.empty(largest, np.int32), np.empty(n_changes, np.int32)
    leaves, states = np.empty(n_changes, np.uint16), np.empty((n_changes, 4))
    made, totals = np.empty(len(stops), np.int32), np.empty((len(stops), 4))
    counts = np.empty(int(ranks.max(initial=0)) + 2, np.int32)
    edges, cursors = np.empty(n_blocks + 1, np.int64), np.empty(n_blocks, np.int64)
    tree = np.empty((4 * max(_BLOCK, n_blocks), 4))
    blocks, batch = np.empty(_BATCH, np.int64), np.empty((_BATCH, 4))
    room = counts, place, changes, made, leaves, states, edges, cursors, tree, blocks, batch
    _each_group(bounds, score, weight, ranks, entry_rows, moments, stops, entered, *room, totals)
    return totals


@kernel
def share_ranked_right(
    starts: Ints,
    stops: Ints,
    score: Floats,
    weight: Floats,
    earned: Floats,
    totals: Floats,
    share: Floats,
) -> None:
    """P / (H W) at each moment, once the rows with an event have joined H and the first of pairs.

    `earned[i]` is such a row's weight times that of the controls it outscores, ties at half.
    """
    for q in range(len(starts)):
        controls, hazard, pairs, shift = _load(totals, q)
        for row in span(starts[q], stops[q]):
            if score[row] - shift > _SHIFT_STEP / 2:
                factor, shift = np.exp(shift - score[row]), score[row]
                hazard, pairs = hazard * factor, pairs * factor
            ratio = np.exp(score[row] - shift)
            hazard += ratio * weight[row]
            pairs += ratio * earned[row]
        share[q] = pairs / hazard / controls


@kernel
def _each_group(
    bounds: Ints,
    score: Floats,
    weight: Floats,
    ranks: Ints,
    entry_rows: Ints,
    moments: Ints,
    stops: Ints,
    entered: Ints,
    counts: Ints,
    place: Ints,
    changes: Ints,
    made: Ints,
    leaves: Ints,
    states: Floats,
    edges: Ints,
    cursors: Ints,
    tree: Floats,
    blocks: Ints,
    batch: Floats,
    totals: Floats,
) -> None:
    for g in range(len(bounds) - 1):
        start, end, own = bounds[g], bounds[g + 1], slice(moments[g], moments[g + 1])
        distinct_places(ranks[start:end], counts, place)
        count = list_changes(start, end, entry_rows, stops[own], entered[own], changes, made[own])
        listed, n_blocks = changes[:count], (end - start) // _BLOCK + 1
        _block_edges(place, listed, edges[: n_blocks + 1], cursors)
        _group_by_block(score[start:end], weight[start:end], place, listed, cursors, leaves, states)
        for block in range(n_blocks):
            cursors[block] = edges[block]
            lower = tree[: _clear(tree, min(_BLOCK, end - start))]
            for slot in span(edges[block], edges[block + 1]):
                _store(states, slot, _climb(lower, leaves[slot], _load(states, slot)))
        upper = tree[: _clear(tree, n_blocks)]
        _climb_top(upper, place, listed, cursors, states, made[own], blocks, batch, totals[own])


@inner
def _block_edges(place: Ints, changes: Ints, edges: Ints, cursors: Ints) -> None:
    """Where each block's changes begin once they are grouped, in `edges` and in `cursors`."""
    for block in range(len(edges)):
        edges[block] = 0
    for k in range(len(changes)):
        edges[place[max(changes[k], ~changes[k])] // _BLOCK + 1] += 1
    for block in range(len(edges) - 1):
        cursors[block] = edges[block]
        edges[block + 1] += edges[block]


@inner
def _clear(room: Floats, leaves: int) -> int:
    """The size of an empty tree whose node k has the children 2k and 2k + 1. Its second half holds
    the leaves."""
    size = 2
    while size < 2 * leaves:
        size *= 2
    for node in range(size):
        _store(room, node, (0.0, 0.0, 0.0, 0.0))
    return size


@inner
def _group_by_block(
    score: Floats,
    weight: Floats,
    place: Ints,
    changes: Ints,
    cursors: Ints,
    leaves: Ints,
    states: Floats,
) -> None:
    """List each block's changes, in order, as a leaf and the totals that it takes on."""
    for change in changes:
        row = max(change, ~change)
        block = place[row] // _BLOCK
        slot = cursors[block]
        cursors[block] += 1
        leaves[slot] = place[row] - block * _BLOCK
        shift = _SHIFT_STEP * np.rint(score[row] / _SHIFT_STEP)
        own = weight[row] if change >= 0 else 0.0
        hazard = own * np.exp(score[row] - shift)
        _store(states, slot, (own, hazard, own * hazard / 2, shift))


@inner
def _climb_top(
    tree: Floats,
    place: Ints,
    changes: Ints,
    cursors: Ints,
    states: Floats,
    made: Ints,
    blocks: Ints,
    batch: Floats,
    totals: Floats,
) -> None:
    """Replay the blocks' totals in the order of the changes, on the tree above the blocks."""
    root, done = (0.0, 0.0, 0.0, 0.0), 0
    for q in range(len(made) - 1, -1, -1):
        while done < made[q]:
            if done % _BATCH == 0:
                # Fetched in a loop of their own, the scattered totals arrive side by side.
                for ahead in range(min(_BATCH, changes.size - done)):
                    change = changes[done + ahead]
                    blocks[ahead] = block = place[max(change, ~change)] // _BLOCK
                    _store(batch, ahead, _load(states, cursors[block]))
                    cursors[block] += 1
            root = _climb(tree, blocks[done % _BATCH], _load(batch, done % _BATCH))
            done += 1
        _store(totals, q, root)


@inner
def _climb(tree: Floats, leaf: int, totals: Totals) -> Totals:
    """Set a leaf, recompute its ancestors, and give the root."""
    one = np.uint64(1)
    node = np.uint64(leaf + len(tree) // 2)
    weight, hazard, pairs, shift = totals
    while node > one:
        _store(tree, node, (weight, hazard, pairs, shift))
        other_weight, other_hazard, other_pairs, other_shift = _load(tree, node ^ one)
        if other_shift != shift and other_weight > 0:
            if weight == 0:
                shift = other_shift
            elif other_shift > shift:
                factor, shift = np.exp(shift - other_shift), other_shift
                hazard, pairs = hazard * factor, pairs * factor
            else:
                factor = np.exp(other_shift - shift)
                other_hazard, other_pairs = other_hazard * factor, other_pairs * factor
        # A product, since which side a node is on cannot be predicted.
        is_upper = np.float64(node & one)
        across = is_upper * hazard * other_weight + (1 - is_upper) * other_hazard * weight
        pairs += other_pairs + across
        weight += other_weight
        hazard += other_hazard
        node >>= one
    return weight, hazard, pairs, shift


@inner
def _load(table: Floats, row: int | np.uint64) -> Totals:
    return table[row, 0], table[row, 1], table[row, 2], table[row, 3]


@inner
def _store(table: Floats, row: int | np.uint64, totals: Totals) -> None:
    table[row, 0], table[row, 1], table[row, 2], table[row, 3] = totals
